# No logger. The run still writes history.csv.
{}
