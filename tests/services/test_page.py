import base64
import contextlib
import io
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from http.client import HTTPConnection

import numpy as np
import pytest
import uvicorn
from browser import Tab, chromium, tab  # noqa: F401
from PIL import Image
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from lumipiv.imaging import camera, flows
from lumipiv.meter import Meter
from lumipiv.options import check_options
from lumipiv.results import Grid, failed_field
from lumipiv_services.gateway import page, snapshot
from lumipiv_services.gateway.board import Board, View

# ruff: noqa: F811

SHAPE = (240, 320)
REGION = "column=40:320,row=0:200"
# As column and row.
VORTEX, CALM, SHADOW, GLARE, OUTSIDE = (230, 60), (100, 60), (100, 160), (20, 220), (200, 225)
ROUTES = "/", "/static/page.js", "/overview", "/streams/1/view", "/streams/1/advice", "/metrics"
TOKEN = "s3cret:with a colon"
MARKUP = '<img src="/x" onerror="document.title=1"><script>document.title=1</script>'
expect.set_options(timeout=20_000)


@cache
def measured(turn=0.12, down=0.0):
    """An anticlockwise vortex at the upper right, a shadow at the lower left, and glare outside the region."""
    lighting, glare = np.ones(SHAPE), np.zeros(SHAPE)
    lighting[125:, 60:140], glare[212:228, 12:28] = 0, 9
    flow = flows.vortex(SHAPE, *VORTEX, core=25, turn=turn) + flows.uniform(SHAPE, 0, down)
    frames = camera.photograph(flow, camera.Camera(bits=12, gain=900), lighting=lighting, glare=glare)
    options = check_options({"dt": "1ms", "scale": "10px/mm", "region": REGION})
    (reading,) = Meter(options, SHAPE).measure([frames[:, *options.box(SHAPE)]], {}, None)
    return View(0, frames, reading.field, reading.failure, Grid(options, SHAPE), options)


@contextlib.contextmanager
def serving(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def app_of(board, token=None):
    return page.page_app(board, lambda: b"lumipiv_pairs_total 7\n", token)


def stream(board, name="wake", view=None):
    card = board.open(name, live=True)
    card.deliver(1, 0, 0.012, (view or measured())._replace)
    return card


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr("lumipiv_services.gateway.board.RECENT", 600)  # so that a slow machine's stream stays live
    return Board()


@pytest.fixture
def port(board):
    with serving(app_of(board)) as port:
        yield port


def get(port, path, headers=None, method="GET"):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def visit(tab, port):
    tab.page.goto(f"http://127.0.0.1:{port}/")
    return tab.page


def drawn(tab, layer):
    """The frame as the canvas shows it, without the axes, as (rows, columns, 3)."""
    tab.page.get_by_label(layer, exact=True).check()
    expect(tab.page.locator("#legend")).to_be_visible()
    encoded = tab.page.evaluate("document.querySelector('canvas').toDataURL()").partition(",")[2]
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(encoded)))).astype(int)
    solid = pixels[..., 3] == 255
    return pixels[solid.mean(1) > 0.4][:, solid.mean(0) > 0.4, :3]


def around(picture, place, reach=4):
    zoom = len(picture) / SHAPE[0]
    columns, rows = (slice(round((at + 0.5 - reach) * zoom), round((at + 0.5 + reach) * zoom)) for at in place)
    return picture[rows, columns]


def colour(picture, place):
    return np.median(around(picture, place), (0, 1))


def centre(picture, where):
    """The middle of these pixels, as the frame's column and row."""
    return ((np.argwhere(where).mean(0) + 0.5) * SHAPE[0] / len(picture) - 0.5)[::-1]


def test_every_layer_lies_where_the_flow_is(board, port, tab):
    stream(board)
    shown = visit(tab, port)

    image = drawn(tab, "Image")
    assert image.shape[1] / image.shape[0] == pytest.approx(320 / 240, rel=0.01)
    assert centre(image, (image == (255, 43, 214)).all(-1)) == pytest.approx(np.array(GLARE) - 0.5, abs=0.5)
    assert around(image, SHADOW, 20).max() < 90 < 200 < around(image, CALM, 20).max()

    turning = drawn(tab, "Vorticity")
    assert centre(turning, (turning[..., 0] - turning[..., 2] > 90) & (turning[..., 1] > 45)) == pytest.approx(
        VORTEX, abs=1.5
    )
    expect(shown.locator("#quantity")).to_contain_text("vorticity (1/s)")
    assert 160 <= float(shown.locator("#ticks li").last.inner_text()) <= 300  # twice the turn, in a millisecond

    speed = drawn(tab, "Speed")
    expect(shown.locator("#quantity")).to_have_text("speed (m/s)")
    assert colour(speed, (VORTEX[0] + 28, VORTEX[1]))[1] > 150 > 110 > colour(speed, CALM)[1]  # viridis gets greener
    assert np.ptp(colour(speed, SHADOW)) == np.ptp(colour(speed, OUTSIDE)) == 0  # gaps are left grey

    status = drawn(tab, "Status")
    (red, green, _), (hidden_red, _, hidden_blue) = colour(status, CALM), colour(status, SHADOW)
    assert green > red + 60
    assert hidden_red > hidden_blue + 60

    expect(shown.locator("#advice li").first).to_contain_text("a pixel")
    assert all(address.startswith(f"http://127.0.0.1:{port}/") for address in tab.requests)
    assert tab.errors == []


def test_arrows_point_down_where_particles_move_down(board, port, tab):
    stream(board, view=measured(turn=0, down=3))
    visit(tab, port)
    inked = np.ptp(around(drawn(tab, "Vectors"), (200, 100), 40), axis=-1) > 60
    # Cut at the gaps between rows of arrows: each is taller than wide, and has more ink at its head.
    ink = inked.sum(1)
    arrows = [part[part > 0] for part in np.split(ink, np.flatnonzero(np.diff(ink > 0)) + 1)[1:-1] if part.any()]
    assert len(arrows) > 4
    assert all(len(rows) > 12 and rows[-7:].sum() > 1.4 * rows[:7].sum() for rows in arrows)


def test_the_colour_range_ignores_small_changes_and_follows_large_ones(board, port, tab):
    card, view = stream(board), measured()
    shown = visit(tab, port)
    tops = []
    for sequence, factor in enumerate([1, 1.04, 0.8, 3], 1):
        field = view.field | {name: view.field[name] * factor for name in "uv"}
        card.deliver(1, 0, 0.01, partial(view._replace, sequence=sequence, field=field))
        shown.get_by_label("Image", exact=True).check()
        expect(shown.locator("#quantity")).to_contain_text(f"pair {sequence},")
        shown.get_by_label("Speed", exact=True).check()
        tops.append(shown.locator("#ticks li").last.inner_text())
    assert tops == ["0.2", "0.2", "0.2", "0.6"]


def test_inferred_vectors_are_hatched_and_losses_are_drawn(board, port, tab):
    view = measured()
    status = np.where(view.grid.x < 0.014, 2, view.field["status"]).astype(np.uint8)  # left of column 140
    even = {name: np.full(status.shape, 1e-9, np.float32) for name in "uv"}
    stream(board, view=view._replace(frames=view.frames * 0, field=view.field | even | {"status": status}))
    job = {"id": "j1", "kind": "train", "name": "wake", "error": "", "submitted": 1.8e9, "state": "running"}
    board.jobs = [job | {"done": 40, "total": 90, "unit": "steps", "losses": [(10, 1, 0.1), (40, 0.01, 0.1)]}]
    shown = visit(tab, port)
    turning = drawn(tab, "Vorticity")
    assert np.ptp(around(turning, CALM)[..., 0]) > 30 > np.ptp(around(turning, VORTEX)[..., 0])
    expect(shown.locator("#inferred")).to_be_visible()
    expect(shown.locator("#jobs")).to_contain_text("40 of 90 steps")
    expect(shown.locator("#jobs figcaption")).to_contain_text("loss 0.01held out 0.1log scale, 0.01 to 1")
    ends = "lines => lines.map(({points}) => [1, 2].flatMap(at => [points[at].x, points[at].y].map(Math.round)))"
    assert shown.locator("#jobs polyline").evaluate_all(ends) == [[25, 0, 100, 100], [25, 50, 100, 50]]
    assert tab.errors == []


def test_users_words_stay_text(board, port, tab):
    stream(board, MARKUP, measured()._replace(failure=MARKUP))
    job = {"id": "j1", "kind": "measure", "name": MARKUP, "error": "", "submitted": 1.8e9}
    board.jobs = [
        job | {"state": "running", "done": 3, "total": 12},
        job | {"state": "running", "done": 0, "total": 0},
        job | {"state": "failed", "done": 0, "total": 0, "error": MARKUP + "x" * 300},
    ]
    board.services = [
        {"name": MARKUP, "status": "UPSCALING", "replicas": 2, "starting": 1, "min_replicas": 1, "max_replicas": 4}
    ]
    tab.page.set_viewport_size({"width": 360, "height": 700})
    shown = visit(tab, port)
    for where in "#stream", "#notice", "#services b", "#jobs b >> nth=0", "#jobs p >> nth=2":
        expect(shown.locator(where)).to_contain_text(MARKUP)
    expect(shown.locator("#services")).to_contain_text("2 replicasupscaling1 starting")
    assert shown.locator("progress:visible").evaluate_all("bars => bars.map(bar => bar.position)") == [0.25, -1]
    assert (shown.title(), shown.locator("img, script").count(), tab.errors) == ("lumipiv", 2, [])
    assert shown.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_follows_streams_and_outlives_the_server(board, tab):
    state, menu = tab.page.locator("#state"), tab.page.get_by_label("Stream", exact=True)
    with serving(app_of(board)) as port:
        shown = visit(tab, port)
        expect(shown.get_by_text("lumipiv stream FOLDER")).to_be_visible()
        first, _ = stream(board, "first"), stream(board, "second")
        first.skipped = 1234
        expect(menu).to_contain_text("Newest: second")
        expect(state).to_have_text("live")
        expect(shown.locator("#latency")).to_have_text("12 ms")
        menu.select_option(label="first")
        expect(shown.locator("#skipped")).to_have_text("1,234")
        board.close(first)
        expect(state).to_have_text("ended")
    expect(state).to_have_text("connection lost")
    stream(restarted := Board(), "again", measured()._replace(sequence=77))
    with serving(app_of(restarted), port):
        shown.get_by_label("Speed", exact=True).press("ArrowLeft")  # round to the image
        expect(shown.locator("#quantity")).to_contain_text("pair 77,")
        expect(state).to_have_text("live")


def test_a_hidden_tab_asks_for_nothing(board, port, tab):
    stream(board)
    shown = visit(tab, port)
    expect(shown.locator("#rig")).to_be_visible()
    hide = """hidden => {
        Object.defineProperty(document, 'hidden', {value: hidden, configurable: true});
        document.dispatchEvent(new Event('visibilitychange'));
        window.asked = 0, window.real ??= fetch, window.fetch = (...given) => (asked++, real(...given));
    }"""
    shown.evaluate(hide, True)
    shown.wait_for_timeout(1200)
    assert shown.evaluate("asked") == 0
    with shown.expect_request("**/overview"):
        shown.evaluate(hide, False)


@pytest.mark.parametrize("other_host", ["localhost", "127.0.0.1"], ids=["another site", "another port"])
def test_another_sites_page_gets_nothing_but_may_link(board, tab, other_host):
    stream(board)
    app, statuses = app_of(board), []

    async def recorded(scope, receive, send):
        async def noting(message):
            statuses.extend([message["status"]] if "status" in message else [])
            await send(message)

        await app(scope, receive, noting)

    attempts = """async home => {
        const embed = (tag, path) => new Promise(done => document.body.append(Object.assign(
            document.createElement(tag), {src: home + path, onload: () => done(true), onerror: () => done(false)})));
        const read = mode => fetch(home + '/overview', {mode}).then(() => true, () => false);
        await embed('iframe', '/');
        const embedded = [embed('img', '/static/icon.svg'), embed('script', '/static/scales.js')];
        return Promise.all([read('cors'), read('no-cors'), ...embedded]);
    }"""
    with serving(recorded) as port:
        home = f"http://127.0.0.1:{port}"
        with serving(HTMLResponse(f"<a href='{home}/'>lumipiv</a>")) as other:
            tab.page.goto(f"http://{other_host}:{other}/")
            assert tab.page.evaluate(attempts, home) == [False] * 4
            assert statuses == [403] * 5
            tab.page.get_by_role("link").click()
            expect(tab.page.locator("#state")).to_have_text("live")


def test_a_browser_gives_the_token_as_its_password(board, chromium):
    stream(board)
    credentials = {"username": "anyone", "password": TOKEN}
    with serving(app_of(board, TOKEN)) as port, chromium.new_context(http_credentials=credentials) as context:
        expect(visit(Tab(context.new_page()), port).locator("#rig")).to_be_visible()


def test_every_route_needs_the_token(board):
    stream(board)
    basic = "Basic " + base64.b64encode(f":{TOKEN}".encode()).decode()
    wrong = "", "Bearer", f"Bearer {TOKEN}x", "Bearer é", f"Digest {TOKEN}", "Basic !", f"Basic {TOKEN}", basic[:-4]
    with serving(app_of(board, TOKEN)) as port:
        for route in ROUTES:
            assert get(port, route).headers["WWW-Authenticate"].startswith("Basic")
            assert {get(port, route, {"Authorization": given}).status for given in wrong} == {401}
            for given in f"Bearer {TOKEN}", basic:
                assert get(port, route, {"Authorization": given, "Host": "rig.example"}).status == 200
            assert get(port, route, {"Authorization": basic, "Sec-Fetch-Site": "cross-site"}).status == 403


def test_without_a_token_only_loopback_names_and_the_own_origin_are_served(board, port):
    stream(board)
    for host in "localhost", "LOCALHOST:9", "127.0.0.2:8000", "[::1]:1234":
        assert get(port, "/overview", {"Host": host, "Origin": f"http://{host}"}).status == 200
    names = "rig.example", "localhost.example", "127.0.0.1.example", "localhost:1@rig.example", ""
    for headers in *({"Host": name} for name in names), {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}:
        assert {get(port, route, headers).status for route in ROUTES} == {403}
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    assert [route for route in ROUTES if get(port, route, link).status != 403] == ["/"]


def test_every_route_is_read_only_and_closed_to_other_sites(board, port):
    stream(board)
    for route in ROUTES:
        assert get(port, route, method="POST").status == 405
        headers = get(port, route).headers
        assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(headers["Content-Security-Policy"].split("; "))
        assert (headers["Cross-Origin-Resource-Policy"], headers["Cache-Control"]) == ("same-origin", "no-store")
    metrics = get(port, "/metrics")
    assert metrics.body == b"lumipiv_pairs_total 7\n"
    assert metrics.headers["Content-Type"].startswith("text/plain; version=0.0.4")


def test_a_view_is_made_off_the_loop_once_for_all_browsers(board, monkeypatch):
    makers = []

    def slowly(view):
        makers.append(threading.current_thread().name)
        time.sleep(0.1)
        return bytes([view.sequence])

    monkeypatch.setattr(page, "snapshot", slowly)
    monkeypatch.setattr(page, "VIEW_KEPT", 0)
    card = stream(board)
    with serving(app_of(board)) as port, ThreadPoolExecutor(10) as browsers:
        assert get(port, "/overview").status == 200
        assert makers == []
        answers = list(browsers.map(lambda _: get(port, "/streams/1/view"), range(10)))
        assert ({answer.body for answer in answers}, makers) == ({b"\0"}, ["page_0"])
        again = f"/streams/1/view?have={answers[0].headers['ETag']}"
        assert get(port, again).status == 204
        card.deliver(1, 0, 0.01, partial(measured()._replace, sequence=1))
        assert get(port, again).body == b"\1"
        assert get(port, "/streams/2/view").status == 404


@pytest.mark.parametrize(
    ("shape", "value"), [((4000, 6000), np.uint16(4095)), ((32, 20_000), np.uint8(0)), ((32, 32), np.float32("nan"))]
)
def test_any_failed_pair_makes_a_small_view_of_the_whole_frame(shape, value):
    options = check_options({})
    grid = Grid(options, shape)
    view = View(
        0, np.broadcast_to(value, (2, *shape)), failed_field(np.zeros(grid.shape, bool)), "blank", grid, options
    )
    packed = snapshot.snapshot(view)
    header = json.loads(packed[4 : 4 + int.from_bytes(packed[:4], "little")])
    assert len(packed) < 1_000_000
    for part in header["image"], header["field"]:
        assert part["rows"] * part["down"] == pytest.approx(shape[0], abs=part["down"])
        assert part["columns"] * part["across"] == pytest.approx(shape[1], abs=part["across"])
    assert json.loads(snapshot.findings(view))[0]["verdict"] == "unknown"
