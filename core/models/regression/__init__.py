"""Models with a design matrix: linear regression, SARIMA and Prophet."""
