import shlex

from playwright.sync_api import expect

from ontal.demo.scene import ACTIONS
from ontal.registry import open_registry
from tests.labelling.journey import label_and_train
from tests.tiny_backbones import tiny_xclip


def test_from_footage_to_a_report_and_a_model(open_page, tmp_path, home):
    backbone = tiny_xclip(tmp_path / "backbone")
    page = label_and_train(open_page, tmp_path / "yard", backbone, "--crop", "0.1,0,1,1")
    manifest = open_registry().resolve("yard")
    assert manifest.classes == ACTIONS
    assert str(manifest.crop) == "0.1,0,1,1"
    validation = manifest.validation
    for row, name in zip(page.locator("#report tbody tr").all(), ACTIONS, strict=True):
        label, frames, precision = row.inner_text().split()
        assert (label, int(frames)) == (name, validation.labels_by_class[name])
        assert abs(float(precision) - validation.ap_by_class[name]) < 0.06
    command = shlex.join(["ontal", "serve", "--model", "yard", "--home", str(home)])
    expect(page.locator("#report code")).to_have_text(command)
