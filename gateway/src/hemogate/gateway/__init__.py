"""The service and the command line. It moves, stores and schedules; it knows no medicine."""
