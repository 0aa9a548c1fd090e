"""The searches behind the attack `minimal`, one for each thing that a model can show."""
