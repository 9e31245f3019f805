"""Clips in a real browser."""

from tests.browser import running_chromium
from tests.clips.fetching import clips_of, completed
from tests.clips.talkies import BITS, FPS, write_talkie

# The numbers of the frames shown at the start and after a seek, or the failure.
PLAY = """async ([url, bits]) => {
  const video = Object.assign(document.createElement("video"), {src: url, preload: "auto"});
  document.body.append(video);
  const next = () => new Promise((resolve, reject) => {
    video.requestVideoFrameCallback(resolve);
    video.onerror = () => reject("refused");
  });
  const number = () => {
    const canvas = new OffscreenCanvas(96, 64).getContext("2d");
    canvas.drawImage(video, 0, 0);
    const bit = (index) => (canvas.getImageData(8 * index + 4, 4, 1, 1).data[0] > 128) << index;
    return [...Array(bits).keys()].map(bit).reduce((sum, each) => sum + each);
  };
  try {
    await next();
    const first = number();
    video.currentTime = 0.52;
    await next();
    return [first, number()];
  } catch (error) {
    return String(error);
  }
}"""


def test_chromium_plays_and_seeks_clips_but_not_for_another_site(serve, short_recording, tmp_path):
    served = serve(clips=True, http_port=0, clip_pre_roll_seconds=0.3)
    url, hevc = served.server.http_url, write_talkie(tmp_path / "hevc.mp4", 3, codec="libx265")
    clips = []
    for source in (short_recording, hevc):
        found = clips_of(served.client, completed(served.client, source))
        # It begins between keyframes, where only its edit list hides the frames before.
        clips.append(next(c for c in found if c.start_seconds % 1 > 0.2 and c.start_seconds < 2))
    with running_chromium() as browser:
        page = browser.new_page()
        page.goto(f"{url}/clips/{clips[0].id}.json")
        for clip in clips:
            first = round(clip.start_seconds * FPS)
            shown = page.evaluate(PLAY, [f"{url}/clips/{clip.id}.browser.mp4", BITS])
            assert shown == [first, first + FPS // 2]
        page.goto(f"{url.replace('127.0.0.1', 'localhost')}/clips/{clips[0].id}.json")
        assert page.evaluate(PLAY, [f"{url}/clips/{clips[0].id}.mp4", BITS]) == "refused"
