"""Every way in which a sample is not simply run to its end. The keys are patterns."""

# Commands, and why. Their flags, files and targets are still checked.
NOT_RUN = {
    r"^make (test|lint)\b": "CI runs these itself",
    r"^make demo\b": "it installs; tests/test_demo.py runs `ontal demo` with the real backbone",
    r"^pip ": "it downloads gigabytes; `make check-install` installs in these ways",
    r"^(docker|kubectl) ": "there is no engine or cluster; tests/operations checks their files",
    r"^ontal cluster ": "Ray is slow to start; tests/service/on_ray.py runs these commands",
    r"^python -m benchmarks\.": "it takes minutes, or needs data sets; each is run with --help",
}

# Text blocks, by their start, and the command that is given each as a file.
TEXTS = {
    r"^ push \(gRPC\)": None,  # a diagram
    r"^appendonly": "xargs -L1 redis-cli -e CONFIG SET <",
}

# Commands that go on until Ctrl-C, and what they must print first.
ENDLESS = {
    r"ontal serve\b(?!.*--help)": r"Listening on",
    r"ontal label\b": r"Label at http",
    r"ontal watch\b(?!.*(--no-follow|--until))": r"started|completed",
    r"surveillance_feed\.py": r"ALERT",
    r"^grpcurl .*/Watch": r"EVENT_KIND_COMPLETED",
    r"^mosquitto_sub": r"/completed/",
    r"\.watch\(|serve_forever\(": r".+\n.+\n",
}

# What is changed so that a command takes a moment.
SMALLER = {
    r"^ontal train [\s\S]*": r"\g<0> --updates 2",
    r"--size paper": "--size small",  # two updates of it take minutes on a CPU
    r"^ontal bench\b[\s\S]*": r"\g<0> --streams 1 --seconds 1 --warm-up-seconds 0.5 --height 64",
}

# Samples that speak to a server. If their page has started none, they get this one.
CLIENTS = r"ontal (watch|streams|clips)\b|--server |\bClient\(|clients/examples|^(curl|grpcurl) "
USUAL_SERVER = (
    "ontal serve --model falls --camera hall=rtsp://camera.example",
    'until [ -n "$(ontal clips list --stream hall)" ]; do sleep 0.2; done',
)

# What a reader has done, or waited for, before a sample.
BEFORE = {
    r"^ontal clips list --stream court|highlight_reel\.py court": (
        'until [ -n "$(ontal clips list --stream court --classes dunk)" ]; do sleep 0.2; done',
    ),
    r'^registry = "/mnt/shared': (
        "mkdir -p /mnt/shared && cp -r home/models /mnt/shared/",
        "cp -r videos /mnt/shared/footage",
    ),
    r"surveillance_feed\.py": USUAL_SERVER[:1],
    r"XGROUP CREATE": (
        "ontal serve --model falls --camera hall=rtsp://camera.example"
        " --store redis://redis.example",
    ),
}

# Flags in the text that belong to other programs.
FOREIGN_FLAGS = {"--enable-gpl", "--enable-nonfree", "--enable-version3"}

# Files that the reader makes, so the checkout lacks them.
MADE_BY_THE_READER = {"deploy/.env", "deploy/falls", "deploy/ontal.env"}
