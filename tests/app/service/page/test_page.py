"""The page in Chromium, against real servers."""

import base64
import os
import shutil
import socket
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

import oodgate
from oodgate.service.page.distribution import histogram
from tests.browser import PHONE, browser, open_page  # noqa: F401
from tests.helpers import SMALL, encode, eventually, files_in, serving, write_digits

MARKUP = "<img src=x onerror=alert(1)>"
LABELS = [MARKUP, "__proto__", "größe & 靴", "long" * 30]
KEY = "open sésame"
PREFIX = "/tools/oodgate"
BODY_BYTES = 1_000_000

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def odd_gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    train = write_digits(folder / "train", 0, 30, range(4), LABELS)
    oodgate.fit(train, folder / "gate.safetensors", per_class=True, detector="contrast", **SMALL)
    return folder / "gate.safetensors"


@pytest.fixture(scope="module")
def client(odd_gate):
    with serving(odd_gate) as client:
        yield client


@pytest.fixture(scope="module")
def swapped_file(gate_file, tmp_path_factory):
    return shutil.copy(gate_file, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def guarded(swapped_file):
    """With a key, a prefix, and memory for one large upload."""
    settings = {
        "OODGATE_API_KEY": KEY,
        "OODGATE_ROOT_PATH": PREFIX,
        "OODGATE_MAX_BODY_BYTES": str(BODY_BYTES),
        "OODGATE_MAX_QUEUE_BYTES": str(BODY_BYTES),
    }
    with serving(swapped_file, env=os.environ | settings) as client:
        client.headers = {"X-API-Key": KEY.encode()}
        yield client


@pytest.fixture
def guarded_page(open_page, guarded):  # noqa: F811
    page = open_page(address(guarded, f"{PREFIX}/"))
    enter_key(page, KEY)
    return page


@pytest.fixture(scope="module")
def images(tmp_path_factory, photo):
    """Two of each known class, and then an unknown photo."""
    known = write_digits(tmp_path_factory.mktemp("known"), 100, 102, range(4))
    return [*(file.read_bytes() for file in files_in(known)), encode(photo, "JPEG")]


@pytest.fixture
def page(open_page, client):  # noqa: F811
    page = open_page(address(client))
    expect(page.locator("#overview > svg")).to_be_visible()
    return page


def address(client, path="/"):
    return str(client.base_url.join(path))


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def choose(page, *images, name="image.png", button="Choose images"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for data in images])


def assert_shows(page, client, images, **query):
    """The cards hold what /classify answers, each mark on its own side of the threshold."""
    verdicts = [client.post("/classify", content=data, params=query).json() for data in images]
    expect(page.locator("#threshold")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".card .decision")).to_have_text([v["decision"] for v in verdicts])
    expect(page.locator(".card .label")).to_have_text([v["label"] for v in verdicts])
    expect(page.locator(".card .mark")).to_have_count(len(images))
    for card, verdict in zip(page.locator(".card").all(), verdicts, strict=True):
        shown = [float(text.replace("\N{MINUS SIGN}", "-")) for text in figures(card)[:2]]
        assert shown == pytest.approx([verdict["score"], verdict["threshold"]], rel=1e-3)
        mark, line = place(card, ".mark", "cx"), place(card, ".threshold", "x1")
        assert (mark >= line) == (verdict["decision"] == "accept")
    return [verdict["decision"] for verdict in verdicts]


def figures(card):
    return card.locator("dd").all_text_contents()


def place(parent, selector, attribute):
    return float(parent.locator(selector).get_attribute(attribute).removesuffix("%"))


def test_moving_the_tpr_changes_decisions_as_the_service_would(page, client, images):
    choose(page, *images)
    own = assert_shows(page, client, images)
    assert own[-1] == "reject"

    slider = page.get_by_role("slider")
    slider.press("Home")
    expect(page.locator("#tpr-value")).to_have_text("50%")
    assert assert_shows(page, client, images, tpr=0.5).count("reject") > own.count("reject")

    slider.press("End")
    highest = client.get("/gate/distribution").json()["highest_tpr"]
    expect(page.locator("#tpr-value")).to_have_text(f"{100 * highest:g}%")
    assert_shows(page, client, images, tpr=highest)

    page.get_by_role("button", name="Reset to 95%").click()
    assert_shows(page, client, images)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".mark")).to_have_count(0)


def test_names_stay_text_and_fit_a_phone(open_page, client, images):  # noqa: F811
    page = open_page(address(client), **PHONE)
    expect(page.locator("#classes li")).to_have_text(sorted(LABELS))
    choose(page, *images, name=MARKUP * 5)
    assert_shows(page, client, images)
    expect(page.locator(".card .name")).to_have_text([MARKUP * 5] * len(images))
    assert set(page.locator(".card .label").all_text_contents()) == set(LABELS)
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    choose(page, images[-1], button="Take a photo")
    assert_shows(page, client, [images[-1], *images])


def test_pasting(page, client, images):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('a link')")
    page.keyboard.press("ControlOrMeta+v")
    expect(page.locator("#intake-problem")).to_contain_text("use the image itself")
    page.evaluate(
        """(text) => navigator.clipboard.write([new ClipboardItem(
            {"image/png": new Blob([Uint8Array.fromBase64(text)], {type: "image/png"})})])""",
        base64.b64encode(images[0]).decode(),
    )
    page.keyboard.press("ControlOrMeta+v")
    assert_shows(page, client, images[:1])


def drop(page, *paths):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})


def test_dropping_a_file_and_a_folder(page, client, images, tmp_path):
    (tmp_path / "folder/inner").mkdir(parents=True)
    (tmp_path / "folder/.DS_Store").write_bytes(b"not an image")
    (tmp_path / "folder/inner/b.jpg").write_bytes(images[-1])
    (tmp_path / "a.png").write_bytes(images[0])
    drop(page, tmp_path / "a.png", tmp_path / "folder")
    assert_shows(page, client, [images[0], images[-1]])
    expect(page.locator(".preview canvas")).to_have_count(2)


def test_too_many_files_are_refused(page):
    choose(page, *[b"x"] * 501)
    expect(page.locator("#intake-problem")).to_contain_text("holds 500 images")
    expect(page.locator(".card")).to_have_count(0)


def test_a_bad_file_fails_alone(page, client, photo):
    choose(page, b"some text", b"", encode(photo, "TIFF"))
    expect(page.locator("#summary")).to_have_text("1 rejected, 2 failed")
    error = client.post("/classify", content=b"some text").json()["error"]
    expect(page.locator(".message").first).to_contain_text(error, ignore_case=True)
    expect(page.locator(".preview").last).to_have_text("No preview")


def test_a_lost_connection_can_be_tried_again(page, client, images):
    page.context.set_offline(True)
    choose(page, images[0])
    expect(page.locator(".message")).to_contain_text("check the connection")
    page.get_by_role("slider").press("Home")
    expect(page.locator("#problem")).to_be_visible()
    expect(page.locator("#tpr-value")).to_have_text("95%")
    page.context.set_offline(False)
    page.locator("#problem").get_by_role("button").click()
    expect(page.locator("#problem")).to_be_hidden()
    page.locator(".card").get_by_role("button", name="Try again").click()
    assert_shows(page, client, images[:1])


def test_the_chart_fits_scores_of_any_scale(page):
    shares = np.sort(np.random.default_rng(0).beta(8, 1, 500))
    for low, high in [(-0.8, -0.1), (0, 1), (-5000, 0), (0.999999, 1), (-1e12, -1e9), (1, 1)]:
        known = low + (high - low) * shares
        width = high - low or 1
        scores = [low - 1e6 * width, low - width, known[25], high + width]
        page.evaluate(
            """async ([histogram, scores]) => {
                const { overviewChart } = await import("./static/chart.js");
                const marks = scores.map((score) => ({ score, decision: "accept" }));
                document.getElementById("overview")
                    .replaceChildren(overviewChart(histogram, scores[2], marks));
            }""",
            [histogram(known).model_dump(), scores],
        )
        chart = page.locator("#overview")
        places = [place(chart, f".mark >> nth={index}", "cx") for index in range(4)]
        assert 0 < places[0] < places[1] < places[2] < places[3] < 100
        assert places[2] == place(chart, ".threshold", "x1")
        ticks = chart.locator("text:not(.caption)")
        assert len(set(ticks.all_text_contents())) == ticks.count() >= (2 if high > low else 1)
        boxes = [tick.bounding_box() for tick in ticks.all()]
        assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(boxes)), (low, high)


def test_the_key_is_asked_for_until_it_is_right(open_page, guarded, images):  # noqa: F811
    page = open_page(address(guarded, f"{PREFIX}/"))
    enter_key(page, "wrong")
    expect(page.locator("#key-hint")).to_contain_text("refused")
    expect(page.locator("main")).to_be_hidden()
    enter_key(page, f" {KEY} ")
    choose(page, images[0])
    assert_shows(page, guarded, images[:1])
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    assert guarded.get("/gate/distribution", headers={"X-API-Key": ""}).status_code == 401


def test_a_prefix_without_its_slash_leads_to_the_page(guarded):
    assert guarded.get(PREFIX, follow_redirects=True).url.path == f"{PREFIX}/"


def test_a_file_over_the_limit(guarded_page):
    choose(guarded_page, bytes(8 * BODY_BYTES))
    expect(guarded_page.locator(".message")).to_contain_text("send smaller")


def test_an_overloaded_service_is_waited_for(guarded_page, guarded, images):
    expect(guarded_page.locator("main")).to_be_visible()
    head = f"POST /classify HTTP/1.1\r\nHost: test\r\nX-API-Key: {KEY}\r\n"
    head += f"Content-Length: {BODY_BYTES}\r\n\r\n"
    with socket.create_connection((guarded.base_url.host, guarded.base_url.port)) as unfinished:
        unfinished.sendall(head.encode() + bytes(BODY_BYTES - 1))
        eventually(lambda: "queue_bytes 999999" in guarded.get("/metrics").text)
        with guarded_page.expect_response(lambda response: response.status == 503):
            choose(guarded_page, images[0])
        expect(guarded_page.locator("#summary")).to_have_text("1 waiting")
    expect(guarded_page.locator(".card .mark")).to_be_visible()
    assert_shows(guarded_page, guarded, images[:1])


def test_answers_of_an_earlier_gate_are_not_judged_by_a_new_one(
    guarded_page, guarded, swapped_file, odd_gate, images
):
    page = guarded_page
    choose(page, images[0])
    # Higher than the new gate's fewer images allow.
    page.get_by_role("slider").press("End")
    assert_shows(page, guarded, images[:1], tpr=0.996)
    old = guarded.get("/gate").json()["gate"]
    shutil.copy(odd_gate, swapped_file)
    eventually(lambda: guarded.get("/gate").json()["gate"] != old)

    choose(page, images[-1])
    expect(page.locator("#summary")).to_have_text("1 rejected, 1 from another gate")
    expect(page.locator(".outdated .message")).to_contain_text(old)
    expect(page.locator("#classes li")).to_have_text(sorted(LABELS))
    expect(page.locator("#tpr-value")).to_have_text("95%")
    page.get_by_role("button", name="Classify again").click()
    assert_shows(page, guarded, [images[-1], images[0]])


def test_docs_classify_an_image_under_the_prefix(open_page, guarded, images):  # noqa: F811
    page = open_page(address(guarded, f"{PREFIX}/docs"))
    page.locator(".auth-wrapper .authorize").click()
    # Swagger UI sends each character as one byte.
    page.locator("#auth-bearer-value").fill(KEY.encode().decode("latin-1"))
    page.keyboard.press("Enter")
    page.locator(".close-modal").click()
    page.locator("[data-path='/classify']").click()
    page.get_by_role("button", name="Try it out").click()
    file = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": images[-1]}
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"decision": "reject"')
