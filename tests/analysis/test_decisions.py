"""On each page, the download equals a plain model of what the reader did, whatever is undone or reloaded."""

import copy
import csv
import io
import random
import shutil
import time

import pytest
import timm
import torch
from helpers import class_folders, cli, column, picture, quick, save, write

PHONE, LAPTOP = {"width": 375, "height": 667}, {"width": 1280, "height": 800}
# What the download buttons would save, by the first word of the file's name.
DOWNLOADS = """async () => {
  const files = {};
  let blob;
  URL.createObjectURL = (made) => ((blob = made), "#");
  HTMLAnchorElement.prototype.click = function () { files[this.download.split("-")[0]] = blob.text(); };
  for (const each of document.querySelectorAll("[id^=download]")) each.checkVisibility() && each.click();
  for (const name in files) files[name] = await files[name];
  return files;
}"""
# Clicks each selector, or gives a field its value. Playwright's own click waits for frames, and takes ten times as long.
USE = """async (controls) => {
  for (const [selector, value] of controls) {
    const control = document.querySelector(selector);
    if (!control?.checkVisibility() || control.disabled) throw new Error(`${selector} cannot be used`);
    value === undefined ? control.click() : (control.value = value);
  }
}"""
COPIES = [["val/cat/b.png", "train/cat/0.png", "train/cat/a.png"], ["train/cat/c.png", "train/dog/1.png"]]


@pytest.fixture(scope="module")
def pages(tmp_path_factory, own_cache):
    """A report, a check, and later rounds of labelling with one and with several labels an image."""
    folder = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        class_folders("photos/train")
        class_folders("photos/val", ("dog", "cat"), each=3, seed=1)  # in each other's colours
        keys = ["data=folder", "data.root=photos"]
        cli("train", *quick(*keys, "trainer.max_epochs=3", "optimizer.lr=0.01", "run_dir=report", report=True))
        for made, original in {"train/cat/a": "cat/0", "val/cat/b": "cat/0", "train/cat/c": "dog/1"}.items():
            shutil.copy(f"photos/train/{original}.png", f"photos/{made}.png")
        cli("check", *quick(*keys, "run_dir=check", report=True))

        torch.manual_seed(0)
        torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
        for number in range(60):
            save(picture(number, number % 3).rotate(number * 6), f"loose/{number}.png")
        write("labels.csv", "image_id,label\n" + "".join(f"{at}.png,{'abc'[at % 3]}\n" for at in range(9)))
        keys = ["input=loose", "labels=labels.csv", "count=15", "model.name=test_vit", "model.pretrained=vit.pth"]
        for task in ("multiclass", "multilabel"):
            cli("label", *keys, "data.image_size=32", f"task={task}", f"run_dir={task}")
    return folder


def visit(page, folder):
    page.goto((folder / "report.html").as_uri())
    return page


def use(page, *controls):
    page.evaluate(USE, [[each] if isinstance(each, str) else list(each) for each in controls])


def downloads(page):
    tables = {name: list(csv.reader(io.StringIO(text))) for name, text in page.evaluate(DOWNLOADS).items()}
    return {name: {row[0] for row in rows} if name == "exclude" else dict(rows[1:]) for name, rows in tables.items()}


def play(page, folder, state, act, expected, moves=50):
    """`act` takes a random step in a tab and in `state`. Undo is modelled by keeping every earlier state whole."""
    chance, earlier = random.Random(0), []
    tabs = [visit(page, folder), visit(page.context.new_page(), folder)]
    for move in range(moves):
        tab, kind = chance.choice(tabs), chance.choices(["step", "undo", "reload"], [7, 2, 1])[0]
        if kind == "reload":
            tab.reload()
        elif kind == "undo" and earlier:
            use(tab, "#undo")
            state = earlier.pop()
        else:
            earlier.append(copy.deepcopy(state))
            act(tab, state, chance)
        taken = tab.evaluate("JSON.stringify(steps)")
        for each in tabs:  # the other tab hears of it a moment later, and a skip changes no download to wait for
            each.wait_for_function("taken => JSON.stringify(steps) === taken", arg=taken, polling=10)
        wanted = {name: file for name, file in expected(state).items() if file}
        assert [downloads(each) for each in tabs] == [wanted, wanted], f"move {move}, {kind}"


def figure(image_id):
    return f':is(#suspect-cards, #copies) [data-id="{image_id}"]'


def decide(page, image_id, choice):
    """`choice` is Keep, Exclude or a class."""
    button = f"{figure(image_id)} .choices :nth-child({ {'Keep': 1, 'Exclude': 3}.get(choice, 2) })"
    if choice in ("Keep", "Exclude"):
        use(page, button)
    else:
        use(page, button, ("#picker select", choice), "#relabel button", "#viewer nav form button")
        page.wait_for_function("!history.state.hasDialog", polling=10)


def any_choice(image_id, chance):
    return chance.choice(["Keep", "Exclude", "Exclude", "dog" if "cat" in image_id else "cat"])


def review_files(state):
    relabelled = {image_id: choice for image_id, choice in state.items() if choice in ("cat", "dog")}
    return {"corrections": relabelled, "exclude": {each for each in state if state[each] in ("Exclude", "spare")}}


def test_random_steps_in_a_report(page, pages):
    suspects = visit(page, pages / "report").locator("#suspect-cards .id").all_inner_texts()

    def act(tab, state, chance):
        image_id = chance.choice(suspects)
        state[image_id] = any_choice(image_id, chance)
        decide(tab, image_id, state[image_id])

    play(page, pages / "report", {}, act, review_files, moves=30)


def test_random_steps_among_copies(page, pages):
    def act(tab, state, chance):
        group = chance.choice(COPIES)
        image_id = chance.choice(group)
        choice, others = any_choice(image_id, chance), [each for each in group if each != image_id]
        if choice != "Exclude":
            state |= {each: "spare" for each in others if state[each] != "Exclude"}
        elif state[image_id] not in ("Exclude", "spare") and group is COPIES[0]:  # whose labels agree
            state |= dict.fromkeys([each for each in others if state[each] == "spare"][:1], state[image_id])
        state[image_id] = choice
        decide(tab, image_id, choice)

    start = {each: "spare" for group in COPIES for each in group} | {COPIES[0][0]: "Keep"}
    play(page, pages / "check", start, act, review_files)


def tile(image_id):
    return f'.tile:has([alt="{image_id}"])'


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_random_steps_in_labelling(page, pages, task):
    queue, labels = column(pages / task / "queue.csv", "label"), column(pages / "labels.csv", "label")
    guesses = {image_id: label for image_id, label in queue.items() if label}
    start = {"classes": list("abc"), "skipped": set(), "rejected": set()}
    start |= {
        "labels": {each: {labels[each]} for each in labels},
        "guesses": {each: set(guesses[each].split()) for each in guesses},
    }

    def replace_class(state, name, new):
        state["classes"] = list(
            dict.fromkeys(filter(None, [new if each == name else each for each in state["classes"]]))
        )
        for key in ("labels", "guesses"):
            changed = {at: {new if each == name else each for each in own} - {None} for at, own in state[key].items()}
            state[key] = {at: own for at, own in changed.items() if own or task == "multilabel"}

    def act(tab, state, chance):
        waiting = [each for each in queue if each not in state["labels"] and each not in state["skipped"]]
        suggested = [each for each in waiting if each in state["guesses"]]
        confirmable = [each for each in suggested if each not in state["rejected"]]
        kind = chance.choice(["label", "label", "skip", "reject", "reject", "confirm", "add", "rename", "remove"])
        name, new = chance.choice(state["classes"]), f"k{chance.randrange(10**6)}"
        if kind == "reject" and suggested:
            use(tab, "#suggestions " + tile(image_id := chance.choice(suggested)))
            state["rejected"] ^= {image_id}
        elif kind == "confirm" and confirmable:
            first = chance.choice(confirmable)
            use(tab, f'#suggestions section:has([alt="{first}"]) .accept')
            state["labels"] |= {each: state["guesses"][each] for each in confirmable if guesses[each] == guesses[first]}
        elif kind == "add":
            use(tab, ("#new-class input", new), "#new-class button")
            state["classes"].append(new)
        elif kind in ("rename", "remove") and len(state["classes"]) > 2:
            other = chance.choice([each for each in state["classes"] if each != name])
            new = chance.choice([new, other]) if kind == "rename" else None
            button = "#edit-class button" if new else "#remove-class"
            use(tab, ("#edit-class select", name), ("#edit-class input", new or ""), button)
            replace_class(state, name, new)
        else:
            image_id = waiting[0] if waiting and chance.random() < 0.6 else chance.choice([*queue, *labels])
            if [image_id] != waiting[:1]:
                use(tab, f"#all-images {tile(image_id)}")
            guess = set() if image_id in state["rejected"] else state["guesses"].get(image_id, set())
            offered = state["labels"].pop(image_id, guess)
            state["skipped"].discard(image_id)
            if kind == "skip":
                use(tab, "#skip")
                state["skipped"].add(image_id)
                return
            use(tab, f"#answers > :nth-child({state['classes'].index(name) + 1})")
            if task == "multilabel":
                use(tab, "#confirm")
            state["labels"][image_id] = offered ^ {name} if task == "multilabel" else {name}

    def expected(state):
        return {"labels": {each: Cell(own) for each, own in state["labels"].items()}}

    play(page, pages / task, start, act, expected)


class Cell(set):
    """Equal to a table's cell that has these labels in any order."""

    def __eq__(self, text):
        return sorted(self) == sorted(filter(None, text.split("|")))


def test_what_an_earlier_release_stored_is_not_read(page, pages):
    visit(page, pages / "check")
    before = downloads(page)
    page.evaluate(
        "id => localStorage[`review:${review.name}`] = JSON.stringify([[id, {action: 'keep'}]])", COPIES[0][1]
    )
    page.reload()
    assert (downloads(page), page.is_disabled("#undo")) == (before, True)


def test_steps_work_where_the_browser_stores_none(page, pages):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    visit(page, pages / "report")
    first, second = page.locator("#suspect-cards .id").all_inner_texts()[:2]
    for image_id in (first, second):
        decide(page, image_id, "Exclude")
    page.click("#undo")
    assert (downloads(page), page.is_visible("#unsaved")) == ({"exclude": {first}}, True)


def test_excluding_the_kept_copy_keeps_another(page, pages):
    kept, heir, spare = COPIES[0]
    visit(page, pages / "check").click(f"{figure(kept)} .picture")
    assert "also excludes 4 images" in page.inner_text("#tally")
    assert f"Its copy {heir}" in page.inner_text("#copies-of")
    page.keyboard.press("x")
    assert downloads(page)["exclude"] == {kept, spare, *COPIES[1]}
    assert page.inner_text(f"{figure(heir)} .decision") == "Kept, as its copy is excluded"
    page.keyboard.press("k")
    page.keyboard.press("k")
    assert downloads(page)["exclude"] == {kept, heir, *COPIES[1]}
    assert page.inner_text(f"{figure(heir)} .decision") == "Excluded, as its copy is kept"
    page.reload()
    page.keyboard.press("u")
    assert (downloads(page)["exclude"], page.inner_text("#viewer .id")) == ({kept, spare, *COPIES[1]}, spare)


def boxes(page, selector):
    """Where the elements lie on the whole page."""
    place = "each => { const box = each.getBoundingClientRect(); return [box.x, box.y + scrollY, box.width].map(Math.round); }"
    return page.locator(selector).evaluate_all(f"all => all.map({place})")


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
def test_nothing_moves_while_labelling(page, pages, screen):
    page.set_viewport_size(screen)
    fixed = "#confirm, #skip, #undo, #suggestions .tile, .accept"
    start = boxes(visit(page, pages / "multiclass"), fixed)
    section = page.locator("#suggestions section:has(.tile + .tile)").first
    rejected = section.locator(".tile").first
    for control in (rejected, section.locator(".accept")):
        control.click()
        assert boxes(page, fixed) == start
    page.reload()
    assert rejected.inner_text() == "✗ rejected"
    could_confirm = {}
    while page.is_enabled("#skip"):
        could_confirm[page.inner_text("#current .id")] = page.is_enabled("#confirm")
        use(page, "#skip")
        assert boxes(page, fixed) == start
    assert could_confirm[rejected.locator("img").get_attribute("alt")] is False
    assert any(could_confirm.values())
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]


@pytest.mark.parametrize("screen", [LAPTOP, PHONE])
@pytest.mark.parametrize(("name", "within"), [("report", "#mistakes"), ("check", "#copies")])
def test_the_viewers_buttons_stay_in_sight_and_in_place(page, pages, screen, name, within):
    page.set_viewport_size(screen)
    visit(page, pages / name).locator(f"{within} .picture").first.click()
    seen = []
    for key in "xkkx":
        buttons = page.locator("#viewer nav button:visible, #choices button:visible")
        seen.append(buttons.evaluate_all("all => all.map((each) => each.getBoundingClientRect().toJSON())"))
        page.keyboard.press(key)
    assert seen == seen[:1] * 4
    assert all(0 <= box["y"] <= screen["height"] - box["height"] for box in seen[0])
    assert all(0 <= box["x"] <= screen["width"] - box["width"] for box in seen[0])


def twice(page, control, how):
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if how == "click":
        page.mouse.dblclick(x, y)
        return
    # As from a browser that does not count taps. They carry their own times, which a busy machine cannot stretch.
    session, now = page.context.new_cdp_session(page), time.time()
    for delay, kind in enumerate(["mousePressed", "mouseReleased"] * 2):
        press = {"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1, "pointerType": "pen"}
        session.send("Input.dispatchMouseEvent", press | {"timestamp": now + delay / 20})


@pytest.mark.parametrize("how", ["click", "tap"])
def test_a_double_click_decides_nothing_beneath(page, pages, how):
    twice(page, visit(page, pages / "multiclass").locator("#answers button").first, how)
    assert "labelled 1 image in" in page.inner_text("#tally")

    visit(page, pages / "report").locator("#suspect-cards .picture").first.click()
    twice(page, page.locator("#viewer [data-key=x]"), how)
    assert len(downloads(page)["exclude"]) == 1
    # Close covers the whole screen here, and a card's Exclude lies beneath it.
    page.add_style_tag(
        content="#viewer nav form button, #suspect-cards .choices :last-child { position: fixed; inset: 0; z-index: 2 }"
    )
    twice(page, page.locator("#viewer nav form button"), how)
    assert (page.is_hidden("#viewer"), len(downloads(page)["exclude"])) == (True, 1)
