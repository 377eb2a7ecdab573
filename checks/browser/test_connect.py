from harness import serving
from provider_imitations import TOKEN, GitHub


def test_a_token_leads_to_a_first_event_and_a_lost_one_is_caught_up_with(page, server):
    with serving(GitHub()) as github:
        endpoint = server.endpoint(provider="github", awaitingSecret=True)
        page.open(f"endpoints/{endpoint}")
        page.press("Connect to GitHub…")
        page.press("More options")
        page.fill(**{"providerApi.token": "wrong", "providerApi.target": "acme/shop", "providerApi.url": github.url})
        page.expected_failures.append("502")
        page.press("Connect")
        page.sees("The token is wrong", "dialog")
        page.fill(**{"providerApi.token": TOKEN})
        page.press("Connect")
        page.sees("ping", ".delivery")
        page.press("Show it once")
        page.sees(github.hooks[0]["config"]["secret"], "dialog")

        github.send(is_lost=True)
        page.open(f"endpoints/{endpoint}?page=settings")
        page.press("Catch up now")
        page.sees("1 never arrived", "#toasts")
        page.sees("1 event", "main")
        page.press("Remove the token")
        page.find("button", "Connect to GitHub…")
