"""A merchandiser's steps, in Chromium."""

import pytest

CUT_OFF = """[...document.querySelectorAll('main :is(th, td, .name, label)')]
    .filter(each => each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
    .map(each => each.innerText)"""


def test_a_filter_is_set_kept_and_removed(console, browser):
    browser.goto(console.url())
    browser.get_by_label("User").fill(" shopper-1")
    browser.get_by_role("button", name="Show").click()
    browser.get_by_label("category").select_option("coffee")
    browser.get_by_label("up to").fill("20")
    browser.get_by_role("button", name="Apply").click()
    browser.get_by_role("link", name="Data").click()
    browser.get_by_role("link", name="Recommendations").click()
    browser.get_by_text("default pipeline for user shopper-1").wait_for()
    facts = [each.split() for each in browser.locator(".slate .facts").all_inner_texts()]
    assert facts and all(float(each[1]) <= 20 and "coffee" in each for each in facts)
    browser.get_by_role("link", name="price up to 20").click()
    browser.wait_for_url(lambda url: "max.price" not in url and "is.category=coffee" in url)


def test_after_back_each_list_stands_under_its_own_name(console, browser):
    browser.goto(console.url(user="shopper-1"))
    before = browser.locator(".side").last.locator("h2, .slate").all_inner_texts()
    browser.select_option("[name=right]", "generator:popular")
    browser.get_by_role("button", name="Compare").last.click()
    browser.get_by_text("popular alone for").wait_for()
    browser.go_back()
    assert browser.locator(".side").last.locator("h2, .slate").all_inner_texts() == before
    assert before[0].startswith("fast pipeline") and browser.input_value("[name=right]") == "fast"


def test_a_phone_shows_results_on_the_first_screen_and_cuts_nothing_off(console, shop, browser):
    user, _, item = shop.showcase
    browser.set_viewport_size({"width": 390, "height": 700})
    for path in ("/why", "/items", "/user", "/page", "/data", "/snapshots", "/"):
        browser.goto(console.url(path, user=user, item=item))
        assert browser.evaluate("document.documentElement.scrollWidth") == 390, path
        assert browser.evaluate(CUT_OFF) == [], path
    assert browser.locator(".slate li").nth(2).bounding_box()["y"] < 700


@pytest.mark.parametrize(("keys", "most"), [([], 12), (["Tab", "Enter"], 5)])
def test_the_first_menu_is_a_few_tabs_away(console, browser, keys, most):
    browser.goto(console.url(user="shopper-1"))
    reached = []
    for key in keys + ["Tab"] * most:
        browser.keyboard.press(key)
        reached.append(browser.evaluate("document.activeElement.name"))
    assert "left" in reached
