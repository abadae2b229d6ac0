#!/usr/bin/env bats
# A guest's connections, made by the gateway on the host.
# shellcheck disable=SC2016 # the dollars are for the job's shell

load network
load microvm

@test "a guest reaches allowed hosts alone, and never holds a withheld secret" {
    local value=real-value-7f3a9c1e5b2d8046 held=held-value-1c9e7a5f3b1d0864
    make_guest
    head -c 3000000 /dev/urandom >"$LAB/www/large"
    run -0 online XDG_CACHE_HOME="$XDG_CACHE_HOME" SANDTAPE_GUEST_INIT="$SANDTAPE_GUEST_INIT" \
        TOKEN=$value HELD=$held "${MICROVM[@]}" --secret TOKEN@api.test --secret HELD \
        --allow api.test --allow web.test -- sh -c '
            echo "$HELD" >held
            curl -s -H "X-Key: $TOKEN" -o echo https://api.test/echo -o large http://web.test/large \
                http://echo.test/ http://203.0.113.20/
            echo "$TOKEN"' </dev/null
    [[ $output != "$value" && ${#output} == "${#value}" ]]
    contains "$(cat "$LAB/origin.log")" "$value"
    sandtape cat last large | cmp - "$LAB/www/large"
    lacks "$(sandtape cat last echo)$(sandtape cat last held)" -value-
    same "$(events '[.url, .status]' --kind net.http)" \
        $'["https://api.test/echo",200]\n["http://web.test/large",200]'
    same "$(events 'select(.verdict == "denied") | .host // .address' --kind net | uniq)" \
        $'echo.test\n203.0.113.20'
    same "$(events .process --kind net | sort -u)" \
        "$(events 'select(.path | endswith("curl")) | .process' --kind process.exec)"
    sandtape verify last
}
