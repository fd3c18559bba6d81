"""The HTML report in headless Chromium."""

import os
import re
import struct
import subprocess

import pytest
from helpers import traceback
from real_world import SYSTEM_PATH, needs

pytestmark = [pytest.mark.integration, needs("chromium", "unshare", namespaces=True)]

HOSTILE = "<script>document.body.textContent='pw'+'ned'</script><img src=x onerror=\"document.title='pw'+'ned'\">"
PHONE = 360

# The report forbids scripts, so a page around it does the measuring.
FRAME = f"""<iframe src="report.html" style="width: {PHONE}px; border: 0" onload="
const page = this.contentDocument, links = [...page.links].map(link => link.getAttribute('href'));
document.title = [
    'overflow=' + (page.documentElement.scrollWidth - page.documentElement.clientWidth),
    'loaded=' + this.contentWindow.performance.getEntriesByType('resource').length,
    'links=' + links.length,
    'broken=' + links.filter(href => href[0] != '#' || !page.getElementById(href.slice(1))).length,
    'brightness=' + getComputedStyle(page.body).backgroundColor.match(/\\d+/)[0],
].join(' ')"></iframe>"""


def chromium(box, page, *options):
    """In a network namespace with nothing in it, so the browser can reach no one."""
    argv = ["unshare", "--net", "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"]
    argv += [f"--user-data-dir={box.home / os.urandom(4).hex()}", "--allow-file-access-from-files", *options]
    environment = {"HOME": str(box.home), "PATH": SYSTEM_PATH}
    done = subprocess.run([*argv, page.as_uri()], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(box, *inputs):
    box.run("analyze", *inputs, "--format", "html", "-o", "report.html")
    return box.work / "report.html"


def test_markup_in_a_log_stays_text(box):
    shown = chromium(box, report(box, box.write("a.log", traceback(f"ValueError: {HOSTILE}"))), "--dump-dom")
    assert "&lt;script&gt;document.body" in shown
    assert "pwned" not in shown and "<script" not in shown and "<img" not in shown


@pytest.mark.parametrize(("scheme", "is_light"), [(1, True), (0, False)])
def test_it_fits_a_phone_loads_nothing_and_follows_the_colour_scheme(box, scheme, is_light):
    page = report(box, box.collect_example("--only", "logs,kernel,nvidia"))
    option = f"--blink-settings=preferredColorScheme={scheme}"
    title = re.search("<title>(.*)</title>", chromium(box, box.write("frame.html", FRAME), option, "--dump-dom"))[1]
    measured = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", title)}
    assert (measured["overflow"], measured["loaded"], measured["broken"]) == (0, 0, 0) and measured["links"] > 3
    assert (measured["brightness"] > 128) == is_light
    chromium(box, page, option, f"--screenshot={box.work / 'report.png'}", "--window-size=1000,1500")
    assert struct.unpack(">II", (box.work / "report.png").read_bytes()[16:24]) == (1000, 1500)
