"""What the engine holds on a user, as plain values that can be handed to them as JSON."""

from collections.abc import Sequence

from google.protobuf.message import Message

from shortlist.v1 import data_pb2 as pb
from shortlist.values import to_dict


def user_data(pages: Sequence[pb.GetUserDataResponse]) -> dict[str, object]:
    first = pages[0]
    return {
        "events": [_fields(event) for page in pages for event in page.events],
        "attributes": to_dict(first.attributes),
        "links": [_fields(link) for link in first.links],
        "guests": list(first.guests),
        "merged_into": list(first.merged_into),
        "forgotten": first.forgotten,
        "slates": [to_dict(slate) for page in pages for slate in page.slates],
        "experiments": [to_dict(each) for each in first.experiments],
    }


def _fields(message: Message) -> dict[str, object]:
    return {field.name: value for field, value in message.ListFields()}
