"""Video clips: finding videos and their labels, and cutting them into records."""
