"""Images with boxes, instance masks or masks of classes."""
