"""Records that exist already, in datasets or in anyone's TFRecord files, as the input of a build."""
