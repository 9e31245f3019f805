from tests.tiny_models import tiny_model


def publish_tiny(registry, recipe, name="tiny", seed=0, classes="ab"):
    return registry.publish(tiny_model(recipe, seed, tuple(classes), name))
