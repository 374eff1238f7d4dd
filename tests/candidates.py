"""Small candidates for `auto`, which need no download."""

from imgcls.config.compose import compose_jobs

HEAD = "'model=timm','model.name=test_convnext','model.pretrained=false','model.global_pool=layers'"
CONV, LINEAR = "'model=small_cnn','model.widths=[8]'", "'model=net_lin'"


def tiny(epochs=2, run="run", **recipes):
    """The keys of a search among these recipes. Those whose name starts with `head` have no epochs."""
    shipped = [f"candidates.{name}=null" for name in compose_jobs("auto", [])[0].candidates]
    for name, recipe in recipes.items():
        tuned = "" if name.startswith("head") else f",epochs:[{epochs},{epochs}]"
        shipped.append(f"+candidates.{name}={{recipe:[{recipe}],sides:[32]{tuned}}}")
    return [*shipped, "trainer=cpu", "trainer.precision=32-true", "logger=none", f"run_dir={run}"]
