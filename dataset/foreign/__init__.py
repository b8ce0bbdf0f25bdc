"""TFRecord files that other tools wrote: finding them, and working out what no manifest says of them."""
