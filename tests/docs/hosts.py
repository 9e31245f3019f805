"""Keeps samples on loopback and in their own folder."""

import re

from tests.service.live_sources import PASSWORD

_OCTETS = r"\d{1,3}(?:\.\d{1,3}){3}"
_HOSTS = (
    r"\b(?!file:|unix:|memory:)[a-z][a-z0-9+]*://(?:[^\s/@\"']*@)?(\[[^\]]*\]|[^\s/:?\"']+)",
    rf"(?<![\w.])({_OCTETS})(?![\w.])",
    r"(?:--(?:server|ray|host)[ =]|\s-h |\b(?:server|ray|host) ?= ?)[\"']?(?:ipv4:)?([^\s:\"']+)",
    r"(?<![\w.:/@-])([a-z][\w.-]*):\d{2,5}\b(?!\.\d)",
    r"([\w.-]+\.(?:example|local|com|org|net|io))\b",
)
# Listening on 0.0.0.0 is loopback too, in the namespace where samples run.
_LOOPBACK = {"127.0.0.1", "localhost", "[::1]", "0.0.0.0"}
_LOGIN = r"(?:[\w:]*@)?"


def other_hosts(sample):
    return {host for pattern in _HOSTS for host in re.findall(pattern, sample)} - _LOOPBACK


def localise(sample, replacements):
    for pattern, replacement in replacements.items():
        sample = re.sub(pattern, replacement, sample)
    assert not other_hosts(sample), f"Not run, since it names {other_hosts(sample)}:\n{sample}"
    return sample


def stand_ins(folder, camera, broker, redis, webhook):
    return {
        rf"(?:rtsp|rtmp|https?)://{_LOGIN}camera\.example[\w/.:]*": camera,
        rf"mqtt://{_LOGIN}broker\.example": broker.url,
        rf"mqtts://{_LOGIN}broker\.example": broker.tls_url,
        r"-h broker\.example": f"-h 127.0.0.1 -p {broker.port} -u me -P {PASSWORD}",
        rf"redis://{_LOGIN}redis\.example(:6379)?": redis.url,
        r"redis-cli( -h redis\.example)?": f"redis-cli -p {redis.port}",
        r"https://hooks\.example[\w/]*": webhook.url,
        r"ontal\.example(?![\w.])": "127.0.0.1",
        r"(?<=[\s\"'=])/(?=(etc|home|mnt|opt|srv|usr|var)/)": f"{folder}/",
    }
