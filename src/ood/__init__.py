"""A feature store and evaluation toolkit for frozen image and video encoders."""
