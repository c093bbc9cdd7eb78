from shortlist_engine.cli.simulating import show_simulated_week
from shortlist_engine.offline.results.report import results
from shortlist_engine.workspace import Workspace
from tests.consoles import link, text


def test_the_results_page_gives_the_report_and_each_verdict(shop, shop_copy, start, browser):
    show_simulated_week(shop_copy, shop)
    console = start(shop_copy)
    with Workspace(shop_copy) as workspace:
        report = results(workspace)
    body = console.page("/results")
    assert "simulated traffic" in body
    for row in report.rows:
        cells = f"{row.slates:,} {row.clicked_slates:,} {row.click_through:.1%} {row.purchases}"
        assert f"{row.pipeline} {row.placement} {cells} {row.revenue:,.2f}" in text(body)
    experiment = report.experiments["simulated"]
    variant = experiment.variants[1]
    assert experiment.verdict in text(body)
    assert f"{variant.lift:+.1%} lift between {variant.lift_low:+.1%} and {variant.lift_high:+.1%}" in text(
        body
    )
    assert report.days[0].day in body and report.days[0].day not in console.page(link(body, "Today"))

    browser.set_viewport_size({"width": 390, "height": 700})
    browser.goto(console.url("/results"))
    assert browser.evaluate("document.documentElement.scrollWidth") == 390
    assert browser.locator(".interval circle").is_visible()


def test_what_the_console_shows_does_not_count_as_served(console_on, tmp_path):
    (tmp_path / "shortlist.toml").write_text('[experiments.trial]\nvariants = { a = "default", b = "fast" }')
    console = console_on("ann:A ann:B bob:A")
    assert "in the variant" in console.page(user="bob")
    for path in ("/page", "/why"):
        console.page(path, user="bob", item="B")
    shown = text(console.page("/results"))
    assert "Nothing was served" in shown and shown.count("0 users") == 2
