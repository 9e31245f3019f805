# For `promtool test rules`. Each case lists every alert that fires, so the others must be quiet.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server goes away
    interval: 1m
    input_series:
      - {series: 'up{job="ontal", instance="a"}', values: 1x4 0x20}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, stream) (ALERTS{alertstate="firing"})', eval_time: 6m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="OntalNoServer"}', value: 1}
          - {labels: '{alertname="OntalServerDown"}', value: 1}

  - name: no server was ever found
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="OntalNoServer"}', value: 1}]}

  - name: streams go wrong, each in its own way
    interval: 1m
    input_series:
      - &up {series: 'up{job="ontal", instance="a"}', values: 1x40}
      - {series: 'ontal_stream_info{stream="well", state="online"}', values: 1x40}
      - {series: 'ontal_stream_analysed_seconds_total{stream="well"}', values: 0+60x40}
      - {series: 'ontal_stream_gap_seconds_total{stream="well"}', values: 0x9 600x30}  # one outage
      - {series: 'ontal_stream_info{stream="dark", state="offline"}', values: 1x40}
      - {series: 'ontal_stream_analysed_seconds_total{stream="dark"}', values: 0x40}
      - {series: 'ontal_stream_info{stream="stuck", state="online"}', values: 1x40}
      - {series: 'ontal_stream_analysed_seconds_total{stream="stuck"}', values: 0+60x5 300x35}
      - {series: 'ontal_stream_gap_seconds_total{stream="shed"}', values: 0+10x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 14m
        exp_samples: &streams
          - {labels: '{alertname="OntalCameraOffline", stream="dark"}', value: 1}
          - {labels: '{alertname="OntalStreamStalled", stream="stuck"}', value: 1}
          - {labels: '{alertname="OntalVideoSkipped", stream="shed"}', value: 1}
      - {expr: *firing, eval_time: 21m, exp_samples: *streams}

  - name: the server has slight troubles, and then lasting ones
    interval: 1m
    input_series:
      - *up
      - {series: ontal_store_up, values: 1x8 0 1x9 0x20}
      - {series: ontal_decoder_crashes_total, values: 0x4 1x14 1+1x20}
      - {series: ontal_max_streams, values: 20x40}
      - {series: ontal_streams, values: 18x19 19x20}
      - {series: 'ontal_output_backlog_seconds{receiver="r"}', values: 5x19 5+60x20}
      - {series: 'ontal_output_expiries_total{receiver="r"}', values: 0x24 1x15}
      - {series: 'ontal_clips_total{outcome="whole"}', values: 0+1x40}
      - {series: 'ontal_clips_total{outcome="failed"}', values: 0x24 1x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="OntalStoreDown"}', value: 1}
          - {labels: '{alertname="OntalDecodersCrashing"}', value: 1}
          - {labels: '{alertname="OntalNearlyFull"}', value: 1}
          - {labels: '{alertname="OntalDeliveryBehind"}', value: 1}
          - {labels: '{alertname="OntalEventsUndelivered"}', value: 1}
          - {labels: '{alertname="OntalClipsLost"}', value: 1}
