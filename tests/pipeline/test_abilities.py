def test_a_user_who_was_deleted_or_merged_away_is_like_nobody(served):
    users = ["deleted", "guest", "kept", "other"]
    client = served([(user, item) for user in users for item in "AB"] + [("far", "C")], only=["user_knn"])
    assert sorted(client.similar_users(history=["A"]).ids) == users
    client.delete_users(["deleted"])
    client.merge("guest", "member")
    assert sorted(client.similar_users(history=["A"], k=2).ids) == ["kept", "other"]
