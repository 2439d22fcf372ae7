"""Writing a study as one archive that is fit to publish, and that is a study again once it is unpacked."""
