"""What `--input` names: files and folders, their samples, and the input that each file goes to."""
