"""One self-contained HTML page about a dataset, or about anyone's TFRecord files."""
