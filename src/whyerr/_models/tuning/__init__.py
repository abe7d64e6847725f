"""Model families, their hyperparameters, and the changes worth trying."""
