"""The average-reward criterion: gain and bias, in periodic and multichain models too."""
