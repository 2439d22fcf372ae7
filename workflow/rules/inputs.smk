# The rules' inputs and settings that depend on the config.


def prompt(wildcards):
    builtin = sources.PROMPTS if wildcards.get("condition") else sources.REWRITE_PROMPTS
    return file(sources.locate(settings(wildcards).prompt, builtin))


def model_files(wildcards):
    """Every job of a model follows its `fetch_model`, so this is where one that only a target names is refused."""
    with reported():
        models.shape(wildcards.model)
        return list(map(file, models.files(wildcards.model)))


def templates(wildcards):
    name = settings(wildcards).templates
    if name == "ruff":
        return [f"{DOWNLOADS}/ruff.zip"]
    with reported():
        return list(map(file, template_files(sources.locate(name, sources.TEMPLATES))))


def stereotype_table(wildcards):
    probed = settings(wildcards).stereotypes in sources.PROBES
    return (rules.stereotypes if probed else rules.given_stereotypes).output.table.format(**wildcards)


def pair_files(wildcards):
    return expand(
        f"{RUN}/pairs/{{dataset}}.parquet", **dict(wildcards) | {"dataset": datasets(settings(wildcards).protocol)}
    )


def training_pairs(wildcards):
    """The other mechanisms' datasets measure a rotation's isolation."""
    isolated = (settings(wildcards).protocol, settings(wildcards).site) == ("interchange", "response")
    return [path for path in pair_files(wildcards) if isolated or Path(path).stem == wildcards.dataset]


def overlap_search(wildcards):
    return expand(rules.best_layers.output.table, **wildcards) if settings(wildcards).overlap.layer is None else []


def inference_only(wildcards):
    return models.inference_only(wildcards["model"], settings(wildcards))


def searched_layers(wildcards):
    with reported():
        return models.searched_layers(wildcards.model, settings(wildcards))


def search_training(wildcards):
    """Without `every`, so that searching more layers keeps those that are done."""
    return settings(wildcards).search.model_dump(exclude={"every"})


def search_curves(wildcards):
    if inference_only(wildcards):
        return expand(rules.inference_search.output.table, **wildcards)
    return expand(rules.search_layer.output.table, layer=searched_layers(wildcards), **wildcards)


def rotation_to_freeze(wildcards):
    dataset = settings(wildcards).transfer.trained_on
    if dataset == "isolating":
        dataset = next(name for name in datasets(settings(wildcards).protocol) if ISOLATES[name] == wildcards.mechanism)
    return rules.train.output.rotation.format(dataset=dataset, **wildcards)


def patched_site(wildcards):
    """The inference-only search chooses its layers at the response, so they are used there."""
    return "response" if inference_only(wildcards) else settings(wildcards).site


def lexicon(wildcards):
    return file(sources.locate(study.neurons.lexicon, sources.LEXICONS))


def criteria(wildcards):
    return getattr(study.neurons, "exclusivity" if wildcards.method == "random" else wildcards.method)


def corpus_source(wildcards):
    name = wildcards.corpus
    if path := next((entry.path for entry in study.neurons.corpora if entry.name == name), None):
        return table_source(path)
    if name in study.neurons.recipes:
        built = rules.build_corpus.output
        return {"source": built.sentences.format(corpus=name), "origin": built.table.format(corpus=name)}
    if name in sources.HUB_CORPORA:
        return {"source": f"{DOWNLOADS}/{name}", "origin": f"{DOWNLOADS}/{name}.json"}
    return {"source": file(sources.CORPUS) if name == sources.BUILTIN else f"{DOWNLOADS}/{name}.tsv"}


def table_source(path):
    """A folder's own time does not change when a file in it is edited."""
    return {"source": file(path), "files": list(map(file, corpus_files(path))) if path.is_dir() else []}


def recipe(wildcards):
    return study.neurons.recipes[wildcards.corpus]
