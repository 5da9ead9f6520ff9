# The http method for three more kinds of device. Copy the one that you have into your policy.
# Setup: docs/fencing.md#http
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: plugs
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  gracePeriod: 5m
  fencing:
    methods:
      # A power cut takes the device too.
      - watchdog: {}

      # Shelly, generation 1. On any Shelly, turn off Auto ON and every schedule, and lock the button.
      - nodeSelector:
          matchLabels: {example.com/plug: shelly}
        http:
          nodes:
            worker-2: http://192.0.2.22/relay/0
          secretName: shelly   # username and password
          read: {pointer: /ison, whenOn: "true", whenOff: "false"}
          switchOff: {method: GET, path: "?turn=off"}
          switchOn: {method: GET, path: "?turn=on"}

      # Tasmota. With several relays, or SetOption26 1, use Power1 and /POWER1. Its check of the Referer header
      # can stay on. PowerOnState 5, a timer or a rule can switch the plug on again, and with PowerOnState 4 or
      # PowerLock 1 it never goes off.
      - nodeSelector:
          matchLabels: {example.com/plug: tasmota}
        http:
          nodes:
            worker-3: http://192.0.2.23
          secretName: tasmota   # username (admin), and the WebPassword as password
          read:
            path: /cm?user={username}&password={password}&cmnd=Power
            pointer: /POWER
            whenOn: "ON"
            whenOff: "OFF"
          switchOff: {method: GET, path: "/cm?user={username}&password={password}&cmnd=Power%20off"}
          switchOn: {method: GET, path: "/cm?user={username}&password={password}&cmnd=Power%20on"}

      # PiKVM. Its own certificate names no host, so give it one from your CA. Its Off means only that the power
      # LED is dark, as it also is for a machine that is suspended to RAM, so disable suspend. With ATX support
      # off or the LED's cable loose, the method is distrusted at its next check. A cable that comes loose
      # between two checks gives false proof.
      - nodeSelector:
          matchLabels: {example.com/plug: pikvm}
        http:
          nodes:
            worker-4: https://192.0.2.24
          secretName: pikvm   # username, a password with no colon, and ca.crt
          read: {path: /api/atx, pointer: /result/leds/power, whenOn: "true", whenOff: "false"}
          switchOff: {method: POST, path: "/api/atx/power?action=off_hard"}
          switchOn: {method: POST, path: "/api/atx/power?action=on"}
