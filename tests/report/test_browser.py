"""The page in Chromium, which Debian packages as chromium and chromium-driver."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import mimseg
from mimseg.cli._app import app
from mimseg.datasets.example import save_example
from mimseg.report import write_report

MARKUP = '</script><b id=stray>{"name"'


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if (driver := shutil.which("chromedriver")) is None:
        pytest.skip("needs Chromium and chromedriver")
    options, downloads = webdriver.ChromeOptions(), tmp_path_factory.mktemp("downloads")
    for flag in ("headless", "no-sandbox", "disable-background-networking", "window-size=1280,900"):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.downloads = downloads
        yield browser


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def save(browser, name):
    find(browser, "#save")[0].click()
    WebDriverWait(browser, 20, 0.05).until(lambda _: (browser.downloads / name).exists())
    return browser.downloads / name


def test_the_gallery(browser, tmp_path):
    scenes = mimseg.datasets.make_scenes(30, 0, size=(48, 64))
    tags = [[name.replace("sheep", MARKUP) for name in names] for names in scenes.tags]
    names = [f"{MARKUP}{name}" for name in scenes.names]
    data = replace(scenes, tags=tags, names=names, has_mask=[True] * 9 + [False] * 21)
    model = mimseg.MIM("classical", n_superpixels=20, random_state=0, verbose=False)
    write_report(path := tmp_path / "report.html", model.fit(data.images, tags), data)
    browser.get(path.as_uri())
    assert (len(find(browser, "#gallery figure")), len(find(browser, "#useful figure"))) == (24, 8)
    assert browser.execute_script("return [...document.images].every(image => image.naturalWidth)")
    find(browser, "#more")[0].click()
    assert len(find(browser, "#gallery figure")) == 30
    find(browser, "#name")[0].send_keys("scene02")
    assert len(find(browser, "#gallery figure")) == 10
    assert not find(browser, "#stray") and not browser.get_log("browser")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_answers_go_from_the_page_into_the_next_fit(browser, tmp_path, monkeypatch):
    def fit(*options):
        line = "fit photos --tags tags.csv --features classical --method mim -q --report page.html"
        app([*line.split(), *options], standalone_mode=False)
        browser.get((tmp_path / "page.html").as_uri())
        return mimseg.load("model.mimseg")

    monkeypatch.chdir(tmp_path)
    scenes = mimseg.datasets.make_scenes(13, 0, size=(48, 64))
    tags = [[name.replace("sky", MARKUP) for name in names] for names in scenes.tags]
    save_example(tmp_path, replace(scenes, tags=tags)[1:], scenes[:1])
    looks = fit().looks(200)
    assert len(find(browser, "#steps button")) == len(looks)
    assert len(find(browser, "#crops img")) == len(looks[0].points)

    # By keyboard: keep, background, skip, a slip that is corrected, and a class from the list.
    keys = ["y", "B", "s", "y", Keys.LEFT, "1", "o", "gras", Keys.ENTER]
    webdriver.ActionChains(browser).send_keys(*keys).perform()
    # By mouse: keep, a class from the list, and a jump to a later look.
    find(browser, "#choices button")[0].click()
    Select(find(browser, "#choices select")[0]).select_by_visible_text(MARKUP)
    find(browser, "#steps button")[9].click()
    find(browser, "#choices button")[1].click()
    expected = {0: looks[0].name, 1: "background", 3: looks[3].rivals[0], 4: "grass"}
    expected |= {5: looks[5].name, 6: MARKUP, 9: "background"}
    assert find(browser, "#tally")[0].text.startswith("7 answered")
    assert not find(browser, "#stray") and not browser.get_log("browser")

    model = fit("--annotations", str(first := save(browser, "answers.json")))
    for k, name in expected.items():
        assert {model.classes_[model.masks_[i][y, x]] for i, x, y in looks[k].points} == {name}
    assert np.sum(
        [(result.drawn.unpack() >= 0).sum() for result in model.segmentations_ if result.drawn]
    ) == sum(len(looks[k].points) for k in expected)

    # The next page asks about other places, and its file keeps the first answers.
    webdriver.ActionChains(browser).send_keys("y").perform()
    before, after = (json.loads(p.read_bytes()) for p in (first, save(browser, "answers (1).json")))
    assert after["answers"][:-1] == before["answers"]
    asked = [point for answer in after["answers"] for point in map(tuple, answer["points"])]
    assert len(set(asked)) == len(asked)
