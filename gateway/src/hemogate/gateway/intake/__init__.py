"""The path of every input, whatever carried it: read, process, commit, acknowledge."""
