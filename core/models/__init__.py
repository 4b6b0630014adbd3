"""The model interface, the fallbacks, and one subpackage for each family of models."""
