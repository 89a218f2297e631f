"""What the training recipes and the frameworks share."""
