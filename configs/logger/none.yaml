# history.csv is still written.
{}
