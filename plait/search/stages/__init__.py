"""The stages that pipelines are composed of."""
