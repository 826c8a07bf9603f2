"""Feature engineering steps: encoders, scalers, date features and feature selection."""
