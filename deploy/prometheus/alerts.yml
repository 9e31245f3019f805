groups:
  - name: ontal
    rules:
      - alert: OntalNoServer
        expr: (sum(up{job="ontal"}) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ontal server answers, so nothing is being detected.

      - alert: OntalServerDown
        expr: up{job="ontal"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, is still starting, or refuses the token."

      - alert: OntalStoreDown
        expr: ontal_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store events. Mend the store; a restart loses those that wait."

      - alert: OntalCameraOffline
        expr: sum by (stream) (ontal_stream_info{state=~"connecting|offline"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} sends no video. `ontal streams list` says why."

      - alert: OntalStreamStalled
        expr: >-
          (rate(ontal_stream_analysed_seconds_total[2m])
          and on (instance, stream) ontal_stream_info{state="online"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is online, but none of it is analysed."

      # An outage is one step of this counter, which leaves the window before `for` has passed.
      - alert: OntalVideoSkipped
        expr: rate(ontal_stream_gap_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of {{ $labels.stream }} is not analysed: the server is overloaded, or the camera keeps dropping out."

      - alert: OntalDecodersCrashing
        expr: increase(ontal_decoder_crashes_total[10m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Decoders keep dying on {{ $labels.instance }}."

      - alert: OntalNearlyFull
        expr: ontal_streams / ontal_max_streams > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 90% of its max_streams."

      - alert: OntalDeliveryBehind
        expr: ontal_output_backlog_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Events have waited over a minute for {{ $labels.receiver }}."

      - alert: OntalEventsUndelivered
        expr: increase(ontal_output_expiries_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention deleted events that {{ $labels.receiver }} never got."

      - alert: OntalClipsLost
        expr: increase(ontal_clips_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not store clips. Its log says why."
