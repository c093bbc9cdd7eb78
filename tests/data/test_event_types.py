import pytest

from shortlist_engine.api import InvalidInput
from shortlist_engine.config import EventsConfig
from shortlist_engine.data.event_types import event_type
from shortlist_engine.testing import dataset

TAKEN_FOR = {
    "impression": "view_item_list, Product List Viewed, collection_viewed, ad impression, list_view",
    "view": "view_item, Product Viewed, view_cart, Cart Viewed, click, unknown, 閲覧, returning visit",
    "like": "add_to_wishlist, Product Added to Wishlist, star, article liked, fav",
    "cart": "Product Added, product_added_to_cart, add-to-cart, cart_add, begin_checkout, carts",
    "purchase": "Order Completed, checkout_completed, transaction_item, Placed Order, orders, item purchased",
    "dislike": "thumbs_down, Not Interested, video disliked",
    "return": "Order Refunded, refund, item returned, refunds/create",
    "undoing a cart": "remove_from_cart, Product Removed, product_removed_from_cart, cart item removed",
    "undoing a like": "unlike, unfavorite, Product Removed from Wishlist, like removed, unpin, video unliked",
    "undoing a purchase": "Order Cancelled, orders/cancelled, cancel order",
    "undoing a dislike": "unhide, unmute, remove dislike",
}


@pytest.mark.parametrize("meant", TAKEN_FOR)
@pytest.mark.parametrize(
    "spelt", [str, str.upper, lambda name: name.title().replace("_", "").replace(" ", ""), " {} ".format]
)
def test_the_common_vocabularies_are_understood_in_any_case_or_spacing(meant, spelt):
    found = {name: str(event_type(spelt(name), {}, {})) for name in TAKEN_FOR[meant].split(", ")}
    assert found == dict.fromkeys(found, meant)


def test_the_config_names_types_of_its_own_and_reweighs_known_ones():
    weights, synonyms = {"Add To Cart": 3, "share": 0, "-1": -1}, {"Bestellt": "purchase"}
    found = [event_type(name, weights, synonyms) for name in ("addtocart", "share", "BESTELLT", "-1", "+1")]
    assert [(str(each), each.weight) for each in found] == [
        *(("cart", 3), ("impression", 0), ("purchase", 4), ("dislike", -1), ("view", 1))
    ]


def test_a_synonym_of_an_unknown_type_is_refused():
    with pytest.raises(InvalidInput, match="'purchse', which is not a known type"):
        dataset("u:A", EventsConfig(types={"bestellt": "purchse"}))
