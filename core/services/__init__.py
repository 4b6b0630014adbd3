"""The use cases that the window and the command line share. Neither front end sequences the engine itself."""
