"""`bundle=FOLDER`: the settings under which new questions are asked as that bundle asks them."""

from typing import Any

from ..data.columns import Columns
from ..data.modes import LONG, PROBE, SHORT
from ..errors import InputError
from ..routing.threshold_router import ThresholdRouter
from ..serve.bundle import OwnRouter, bundle_folder, ladder_of, read_bundle
from ..settings import defaults_of


def with_bundles_settings(values: dict[str, Any]) -> dict[str, Any]:
    """`model.name` may say where its base model is now. With `model.base_url`, that server holds the weights."""
    model = values["model"]
    if values["finetune"]["method"] != "none" or values["trials"] or model["adapter"]:
        raise InputError("bundle=FOLDER is for `cotwise eval`, without `trials` or model.adapter. Leave those out.")
    folder = bundle_folder(values["bundle"])
    manifest, router, source = read_bundle(folder, model["name"], served=bool(model["base_url"]))
    if source:
        adapter = source.adapter and str(source.adapter)
        model = model | {"name": source.name, "revision": source.revision, "adapter": adapter, "bits": source.bits}
    elif not model["base_url"]:
        raise InputError(f"{folder} was fitted on a server. Say where that runs, with model.base_url=URL.")
    elif manifest.holds == "server":
        model = model | manifest.server | {"name": model["name"] or manifest.model}
    own = manifest.model_dump(mode="json", include={"prompts", "limits", "sampling", "seed"})
    values = values | own | {"model": model, "window": min(values["window"], manifest.limits.probe)}
    if manifest.float32:
        values["trainer"] = values["trainer"] | {"precision": "32"}
    if values["prices"] == defaults_of("prices"):
        values["prices"] = manifest.prices.model_dump()
    if Columns(**values["data"]["columns"]) == Columns():
        values["data"] = values["data"] | {"columns": manifest.columns.model_dump()}
    if values["modes"] == "auto" and not isinstance(router, OwnRouter) and not values["router"].get("ladder"):
        reads_probe = isinstance(router, ThresholdRouter) and PROBE in router.reads
        probe = [PROBE] if reads_probe or values["router"]["name"] == "signature" else []
        values["modes"] = list(dict.fromkeys((*probe, SHORT, *ladder_of(router), LONG)))
    return values
