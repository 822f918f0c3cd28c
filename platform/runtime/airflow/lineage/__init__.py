AUTO = "auto"
