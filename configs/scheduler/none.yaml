# A constant rate.
{}
