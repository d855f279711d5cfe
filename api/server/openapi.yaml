openapi: 3.0.3
info:
  title: onceward
  version: "1"
  description: |
    An idempotency store. Claim a key, run the side effect only if the outcome is `claimed`, then commit its result.

    A refusal is an answer with an `outcome`; treat one that you do not know as a refusal. An error is
    `application/problem+json`, and its `applied` says whether the operation may have taken effect.

    A body is read as JSON whatever its `Content-Type`, and is at most 8 MiB. An unknown or repeated field is refused.
    `null` means left out, except as a `result`. Lengths are in bytes of UTF-8. Replies may gain fields.

    Every reply names its store, node and role in `Onceward-Cluster`, `Onceward-Node` and `Onceward-Role`. The exception is the refusal
    of a `Host`, which a web page could read: it has only `Onceward-Role: undisclosed`.

    A server that has access tokens needs one on every route but /livez, /readyz and /openapi.yaml: with the role `read` for lookup, list,
    history, events, namespaces, status, members and metrics; `write` for the other operations but reopen, and for redacting and
    scrubbing; and `admin` for the rest. One that has none answers
    only under `localhost` or an IP address, and on Linux serves /v1 only to its own user and root.
security: [{}, {accessToken: []}]
servers:
  - url: http://127.0.0.1:7400
paths:
  /v1/claim:
    parameters: &headers
      - $ref: "#/components/parameters/Cluster"
      - $ref: "#/components/parameters/Seen"
      - $ref: "#/components/parameters/Timeout"
    post:
      operationId: claim
      summary: Ask for the right to run a side effect
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Claim"}}}
      responses: &claimResponses
        "201": {$ref: "#/components/responses/Claimed"}
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        "422": {$ref: "#/components/responses/Mismatch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/commit:
    parameters: *headers
    post:
      operationId: commit
      summary: Store the result of an effect that ran
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Commit"}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/Conflict"}
        "422": {$ref: "#/components/responses/Mismatch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/lookup:
    parameters: *headers
    get:
      operationId: lookupByQuery
      summary: Read the record of a key or a step; an absent one is 200 too
      parameters:
        - {in: query, name: namespace, schema: {$ref: "#/components/schemas/Namespace"}}
        - {in: query, name: key, schema: {$ref: "#/components/schemas/Name"}}
        - {in: query, name: step, schema: {$ref: "#/components/schemas/Name"}}
        - {in: query, name: wait, schema: {$ref: "#/components/schemas/Duration"}}
      responses: &lookupResponses
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: lookup
      summary: Read the record of a key or a step; an absent one is 200 too
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Lookup"}}}
      responses: *lookupResponses
  /v1/renew:
    parameters: *headers
    post:
      operationId: renew
      summary: Extend a lease
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Renew"}}}
      responses: &holderResponses
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Error"}
  /v1/abandon:
    parameters: *headers
    post:
      operationId: abandon
      summary: Say that you cannot tell whether it ran
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Abandon"}}}
      responses: *holderResponses
  /v1/release:
    parameters: *headers
    post:
      operationId: release
      summary: Say that it did not run, or withdraw a claim whose reply never came
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Release"}}}
      responses: *holderResponses
  /v1/seal:
    parameters: *headers
    post:
      operationId: seal
      summary: Make sure that a key has not run and never will
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Seal"}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "409": {$ref: "#/components/responses/Conflict"}
        "410": {$ref: "#/components/responses/Gone"}
        default: {$ref: "#/components/responses/Error"}
  /v1/mark:
    parameters: *headers
    post:
      operationId: mark
      summary: Claim and commit in one write
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Mark"}}}
      responses: *claimResponses
  /v1/reopen:
    parameters: *headers
    post:
      operationId: reopen
      summary: Turn a committed or sealed record into a released one, so that its key can run again
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Reopen"}}}
      responses: *holderResponses
  /v1/redact:
    parameters: *headers
    post:
      operationId: redact
      summary: Erase a key's result and notes, in its history too; it still bars a second run
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Redact"}}}
      responses: *lookupResponses
  /v1/batch:
    parameters: *headers
    post:
      operationId: batch
      summary: Apply operations in order; not a transaction
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Batch"}}
          application/x-protobuf: {schema: {type: string, format: binary, description: A Batch of batch.proto.}}
      responses:
        "200":
          description: A result for each operation, in the encoding of the request.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Results"}}
            application/x-protobuf: {schema: {type: string, format: binary, description: A Results of batch.proto.}}
        default: {$ref: "#/components/responses/Error"}
  /v1/list:
    parameters: *headers
    post:
      operationId: list
      summary: List records in byte order, without results
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/List"}}}
      responses:
        "200":
          description: One page. It may be short, or empty, before the end.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/history:
    parameters: *headers
    post:
      operationId: history
      summary: What has happened to a key, oldest first
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
      responses:
        "200":
          description: The events. There is a next only if they did not all fit.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    parameters: *headers
    get:
      operationId: eachEvent
      summary: The events that the store keeps, in the order of the log
      parameters:
        - {in: query, name: namespace, description: The default is all., schema: {$ref: "#/components/schemas/AnyNamespace"}}
        - {in: query, name: after, description: The cursor of the last event that you have., schema: {type: string, minLength: 1}}
        - {in: query, name: follow, description: Keep the reply open for later events., schema: {type: boolean, default: false}}
      responses:
        "200":
          description: An Event on each line. If it fails midway, the last line has an `error`, and the connection is broken off.
          content: {application/jsonl: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: events
      summary: One page of the same events
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Events"}}}
      responses:
        "200":
          description: The events. Pass next as after; a page that is not full is the last for now.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/redact/many:
    parameters: *headers
    post:
      operationId: redactMany
      summary: Redact some of the keys with a prefix, or of a guard's scope
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RedactMany"}}}
      responses:
        "200":
          description: Repeat the request with next as its cursor, until there is none.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erased"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/purge:
    parameters: *headers
    post:
      operationId: purge
      summary: Delete some of a namespace's records, so that their keys can run again
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Purge"}}}
      responses:
        "200":
          description: Repeat the request with next as its cursor, until there is none. The first deletes nothing.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erased"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/scrub:
    parameters: *headers
    post:
      operationId: scrub
      summary: Have every node rewrite its files without what has been erased or swept
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Scrub"}}}
      responses:
        "200":
          description: Repeat the request with this index until no node is busy.
          content: {application/json: {schema: {$ref: "#/components/schemas/Scrubbed"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/namespaces:
    parameters: *headers
    post:
      operationId: namespaces
      summary: List namespaces, with their policies and totals
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Namespaces"}}}
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/NamespacePage"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/namespaces/set:
    parameters: *headers
    post:
      operationId: setPolicy
      summary: Change the settings of a namespace that the request gives
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SetPolicy"}}}
      responses:
        "200":
          description: The namespace as it now is.
          content: {application/json: {schema: {$ref: "#/components/schemas/NamespaceState"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/namespaces/move:
    parameters: *headers
    post:
      operationId: move
      summary: Take one step in moving a namespace to a store of its own
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Move"}}}
      responses:
        "200":
          description: Where the namespace now stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Moved"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: This node's view of itself and its cluster; needs no quorum
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/hash:
    get:
      operationId: hash
      summary: A digest of this node's state, to compare with other nodes' at the same index; needs no quorum
      parameters:
        - name: index
          in: query
          description: Hash the first state whose applied index is this or more, and wait for it if need be.
          schema: {type: integer, minimum: 0, default: 0}
      responses:
        "200":
          description: The hash.
          content: {application/json: {schema: {$ref: "#/components/schemas/StateHash"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/backup:
    get:
      operationId: backup
      summary: The whole store as of one moment, to restore from
      responses:
        "200":
          description: A stream with its own checksums. If it fails midway, the connection is broken off.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/stream:
    get:
      operationId: stream
      summary: Open a WebSocket that carries many POST requests at once; docs/http.md has the format
      responses:
        "101": {description: The connection is now a stream.}
        default: {$ref: "#/components/responses/Error"}
  /debug/pprof/profile:
    get:
      operationId: profileProcessor
      summary: Profile this node's use of the processors
      parameters:
        - name: seconds
          in: query
          schema: {type: integer, minimum: 1, maximum: 300, default: 30}
      responses: &profileResponses
        "200":
          description: A profile for `go tool pprof`.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /debug/pprof/allocs:
    get: {operationId: profileAllocations, summary: Profile all that this node has allocated, responses: *profileResponses}
  /debug/pprof/heap:
    get: {operationId: profileHeap, summary: Profile the memory that this node holds in Go's heap, responses: *profileResponses}
  /debug/pprof/goroutine:
    get: {operationId: profileGoroutines, summary: Profile the stacks of this node's goroutines, responses: *profileResponses}
  /v1/resume:
    parameters: *headers
    post:
      operationId: resume
      summary: Let a restored or recovered store grant keys again; it does nothing to one that is not paused
      requestBody:
        content: {application/json: {schema: {type: object, additionalProperties: false}}}
      responses:
        "200": {description: The store is not paused., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members:
    get:
      operationId: members
      summary: The members and their health, as the leader has them
      responses: &membersResponses
        "200":
          description: The members, after any change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Members"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/members/add:
    post:
      operationId: addMember
      summary: Admit a running node, which gets a vote once it has caught up
      requestBody: &placeMember
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PlaceMember"}}}
      responses: *membersResponses
  /v1/members/move:
    post:
      operationId: moveMember
      summary: Give a member the address at which it now runs
      requestBody: *placeMember
      responses: *membersResponses
  /v1/members/remove:
    post:
      operationId: removeMember
      summary: Take a member out, unless the rest would have no quorum
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RemoveMember"}}}
      responses: *membersResponses
  /livez:
    get:
      operationId: live
      summary: The process is up
      responses: &textResponses
        "200": {description: Plain text., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /readyz:
    get:
      operationId: ready
      summary: A quorum answers through this node within a second, and it has caught up, has a vote and is not shutting down
      responses: *textResponses
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses: *textResponses
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      responses:
        "200": {description: This document., content: {application/yaml: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    accessToken: {type: http, scheme: bearer}

  parameters:
    Cluster:
      in: header
      name: Onceward-Cluster
      description: Refuse the request, with 503, unless this is the store's id.
      schema: {type: string}
    Seen:
      in: header
      name: Onceward-Seen
      description: >-
        The latest `updated_at` of the records that you have seen. Refuse the request, with 503, if this store cannot have made
        that write, since it is then an old copy that has forgotten keys.
      schema: {$ref: "#/components/schemas/Time"}
    Timeout:
      in: header
      name: Onceward-Timeout
      description: Give up after this long, plus any wait, if that is sooner than the server would.
      schema: {$ref: "#/components/schemas/Duration"}

  responses:
    Claimed:
      description: "`claimed`: the only outcome that permits the side effect."
      content: &answer {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}
    Done: {description: "`ok` or `replay`.", content: *answer}
    Conflict: {description: "`in_progress`, `in_doubt`, `step_held` or `stale`.", content: *answer}
    Gone: {description: "`sealed` or `expired`.", content: *answer}
    Mismatch: {description: "`mismatch`.", content: *answer}
    Error:
      description: >-
        `invalid` 400 (404 or 405 for a path or method), `unauthorized` 401, `forbidden` 403 (also for a namespace that another store owns), `too_large` 413,
        `overloaded` 429 with Retry-After, `unavailable` 503, `paused` 503 (the store was restored, and grants no key until
        it is resumed), `no_space` 507, `over_limit` 429 (the detail starts with the limit), `trimmed` 410 (events after the cursor are gone).
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Namespace: {type: string, minLength: 1, maxLength: 128, default: default, nullable: true}
    AnyNamespace: {type: string, minLength: 1, maxLength: 128, nullable: true}
    Name: {type: string, minLength: 1, maxLength: 1024, nullable: true, description: A key or a step; no control characters.}
    Fingerprint: {type: string, maxLength: 256, nullable: true, description: "A digest of the request, compared exactly."}
    Attempt:
      type: string
      maxLength: 256
      nullable: true
      description: A random id for one call, repeated only on that call's own resends, and never stored.
    Note: {type: string, maxLength: 4096, nullable: true, description: What whoever reconciles will need to know.}
    Traceparent:
      type: string
      pattern: "^00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$"
      nullable: true
      description: The W3C traceparent of the caller's span, which the record keeps if this call is granted. Neither id may be all zeros.
    Token: {type: integer, format: int64, minimum: 1, maximum: 9007199254740991, nullable: true}
    Duration:
      type: string
      nullable: true
      example: 1h30m
      description: "Numbers with units: us, ms, s, m, h, d. A lease is from 1ms to 24h (30s by default), a ttl from 1ms to 3650d (24h), a wait up to 60s."
    Time: {type: string, format: date-time}
    Result: {nullable: true, description: "Any JSON value, up to 1 MiB once the whitespace outside its strings is removed."}
    ResultBase64: {type: string, format: byte, nullable: true, description: "Exact bytes, in place of result."}
    State: {type: string, description: "absent, pending, in_doubt, committed, released or sealed."}

    Claim:
      type: object
      description: Needs a key or a step. With a step alone, the store mints the key.
      additionalProperties: false
      properties:
        namespace: &namespace {$ref: "#/components/schemas/Namespace"}
        key: &name {$ref: "#/components/schemas/Name"}
        fingerprint: &fingerprint {$ref: "#/components/schemas/Fingerprint"}
        step: *name
        lease: &duration {$ref: "#/components/schemas/Duration"}
        ttl: *duration
        attempt: &attempt {$ref: "#/components/schemas/Attempt"}
        takeover: &token {$ref: "#/components/schemas/Token"}
        reconcile:
          type: boolean
          nullable: true
          description: Promises that this takeover only asks what happened, and causes no effect. The record then keeps its quiet_since.
        note: &note {$ref: "#/components/schemas/Note"}
        traceparent: &traceparent {$ref: "#/components/schemas/Traceparent"}
    Commit:
      type: object
      additionalProperties: false
      required: [key, token]
      properties:
        namespace: *namespace
        key: *name
        token: *token
        result: &result {$ref: "#/components/schemas/Result"}
        result_base64: &resultBase64 {$ref: "#/components/schemas/ResultBase64"}
        free_step: &flag {type: boolean, nullable: true}
        note: *note
    Lookup:
      type: object
      description: Needs a key or a step, not both.
      additionalProperties: false
      properties: {namespace: *namespace, key: *name, step: *name, wait: *duration}
    Renew:
      type: object
      additionalProperties: false
      required: [key, token]
      properties: {namespace: *namespace, key: *name, token: *token, lease: *duration}
    Abandon:
      type: object
      additionalProperties: false
      required: [key, token]
      properties: {namespace: *namespace, key: *name, token: *token, note: *note}
    Release:
      type: object
      description: Needs a key and its token, or an attempt with a key or a step.
      additionalProperties: false
      properties: {namespace: *namespace, key: *name, token: *token, step: *name, attempt: *attempt, note: *note}
    Seal:
      type: object
      additionalProperties: false
      required: [key]
      properties: {namespace: *namespace, key: *name, ttl: *duration, token: *token, note: *note}
    Mark:
      type: object
      additionalProperties: false
      required: [key]
      properties:
        namespace: *namespace
        key: *name
        fingerprint: *fingerprint
        step: *name
        ttl: *duration
        attempt: *attempt
        note: *note
        result: *result
        result_base64: *resultBase64
        traceparent: *traceparent
    Reopen:
      type: object
      description: The token is the record's; a key that was sealed without a grant has none. The note says why. The result is dropped.
      additionalProperties: false
      required: [key, note]
      properties: {namespace: *namespace, key: *name, token: *token, note: *note}
    Redact:
      type: object
      additionalProperties: false
      required: [key]
      properties: {namespace: *namespace, key: *name}
    Batch:
      type: object
      additionalProperties: false
      required: [ops]
      properties:
        ops:
          type: array
          maxItems: 1000
          items:
            type: object
            description: The fields of the operation that op names. A lookup cannot wait.
            additionalProperties: true
            required: [op]
            properties:
              op: {type: string, enum: [claim, commit, lookup, renew, abandon, release, seal, mark, reopen, redact]}
    List:
      type: object
      additionalProperties: false
      properties:
        namespace: *namespace
        all_namespaces: *flag
        state: {type: string, nullable: true, enum: [pending, in_doubt, committed, released, sealed, null]}
        prefix: {type: string, maxLength: 1024, nullable: true}
        older_than: *duration
        cursor: {type: string, nullable: true}
        limit: {type: integer, minimum: 1, maximum: 1000, default: 100, nullable: true}
    History:
      type: object
      additionalProperties: false
      required: [key]
      properties:
        namespace: *namespace
        key: *name
        after: &cursor {type: string, minLength: 1, nullable: true}
        limit: &limit {type: integer, minimum: 1, maximum: 1000, default: 1000, nullable: true}
    Events:
      type: object
      description: With no namespace, it is for all of them.
      additionalProperties: false
      properties: {namespace: &anyNamespace {$ref: "#/components/schemas/AnyNamespace"}, after: *cursor, limit: *limit}
    RedactMany:
      type: object
      description: Needs a prefix or a scope, not both.
      additionalProperties: false
      properties:
        namespace: *namespace
        prefix: *name
        scope: {type: string, nullable: true, description: "What a guard's scope returns; for headers, each as `Name: value` on a line of its own."}
        cursor: *cursor
    Purge:
      type: object
      additionalProperties: false
      required: [namespace]
      properties: {namespace: *anyNamespace, cursor: *cursor}
    Scrub:
      type: object
      additionalProperties: false
      properties:
        index: {type: integer, format: int64, nullable: true, description: Of an earlier reply; leave it out to start a scrub.}
    Namespaces:
      type: object
      description: With no namespace, it lists all that have a record, an event or a policy.
      additionalProperties: false
      properties: {namespace: *anyNamespace, cursor: *cursor, limit: *limit}
    SetPolicy:
      type: object
      description: A limit of 0, or "0s", is no limit. A limit refuses only new records.
      additionalProperties: false
      required: [namespace]
      properties:
        namespace: *anyNamespace
        max_bytes: &count {type: integer, format: int64, minimum: 0, nullable: true}
        max_ttl: *duration
        max_open: *count
        rate: &rate {type: integer, minimum: 0, maximum: 1000000, nullable: true, description: New records a second.}
        history: &history {type: string, nullable: true, enum: [exceptions, all, null]}
        keep_history: *duration
    Move:
      type: object
      description: >-
        Send `close` to the old store, back that up, and restore the namespace. Then send `ticket` to the new store, `hand_over` to the old,
        and `open` to the new. Until the hand-over, `open` on the old store calls the move off. Each is safe to repeat.
        `disown` tells a store, in which the namespace is closed or arriving, that another one has it.
      additionalProperties: false
      required: [namespace, action]
      properties:
        namespace: *anyNamespace
        action: {type: string, enum: [close, ticket, hand_over, open, disown]}
        ticket: {type: string, minLength: 1, maxLength: 256, nullable: true, description: For `hand_over`.}
        receipt: {type: string, minLength: 1, maxLength: 256, nullable: true, description: For `open` on the new store.}
        owner: {type: string, minLength: 1, maxLength: 256, nullable: true, description: "For `disown`, the id of the store that has the namespace."}
        take_from:
          type: string
          minLength: 1
          maxLength: 256
          nullable: true
          description: For `open`, the id of an owner that is lost for good. Keys that have run there can run again, so the store pauses if it has had a part in moving the namespace.

    PlaceMember:
      type: object
      additionalProperties: false
      required: [name, peer_address]
      properties:
        name: {type: string, maxLength: 63}
        peer_address: {type: string, example: "10.0.0.4:7401"}
    RemoveMember:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, maxLength: 63}

    Record:
      type: object
      description: Fields that do not apply are left out.
      required: [namespace, state]
      properties:
        namespace: {type: string}
        key: {type: string}
        state: {$ref: "#/components/schemas/State"}
        fingerprint: {type: string}
        step: {type: string}
        token: *token
        attempts: {type: integer, description: Grants so far.}
        note: {type: string}
        result: *result
        result_base64: *resultBase64
        redacted: {type: boolean, description: "It was committed, and its result has been erased."}
        ttl: *duration
        created_at: &time {$ref: "#/components/schemas/Time"}
        updated_at: *time
        lease_until: *time
        expires_at: *time
        in_doubt_since: {type: string, format: date-time, description: "When it fell into doubt. It stays through every takeover, until the record is settled."}
        quiet_since: {type: string, format: date-time, description: When the last holder that may have caused the effect fell silent.}
        traceparent: {type: string, description: "That of the last grant that may have caused the effect, if it had one."}
    Answer:
      type: object
      required: [outcome, record, now]
      properties:
        outcome: &outcome
          type: string
          description: claimed, ok, replay, in_progress, in_doubt, step_held, stale, mismatch, sealed or expired.
        record: &record {$ref: "#/components/schemas/Record"}
        now: *time
    Problem:
      type: object
      required: [title, status, code, applied, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        code: {type: string}
        applied: {type: string, enum: ["no", unknown]}
        detail: {type: string}
    Results:
      type: object
      required: [results]
      properties:
        results:
          type: array
          items:
            type: object
            description: An answer, or else an error.
            properties: {outcome: *outcome, record: *record, now: *time, error: {$ref: "#/components/schemas/Problem"}}
    Page:
      type: object
      required: [records]
      properties:
        records: {type: array, items: *record}
        next: {type: string, description: The cursor for the rest; left out at the end.}
        now: {type: string, format: date-time, description: "When the page was true, by the store's clock. Measure ages against it."}
    Event:
      type: object
      description: The state, token and note are the record's after the event. Fields that do not apply are left out.
      required: [time, namespace, op]
      properties:
        cursor: {type: string, description: "Its place in the log, for `after`. An event that a history reads from the record has none."}
        time: *time
        namespace: {type: string}
        key: {type: string}
        step: {type: string}
        op: {type: string, description: "claim, mark, renew, commit, abandon, release, seal, reopen, doubt, takeover, reconcile, fenced, redact, purge, policy or move."}
        state: {$ref: "#/components/schemas/State"}
        token: *token
        actor: {type: string, description: "The access token's name, or the local user."}
        note: {type: string}
        digest: {type: string, description: "The SHA-256 of the result, in hexadecimal."}
        redacted: {type: boolean, description: Its note or its digest has been erased.}
    EventPage:
      type: object
      required: [events]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next: {type: string}
    Erased:
      type: object
      required: [records, open]
      properties:
        records: {type: integer}
        open: {type: integer, description: How many of those were pending or in doubt.}
        next: {type: string}
    Scrubbed:
      type: object
      required: [index]
      properties:
        index: {type: integer, format: int64}
        done: &nodes {type: array, items: {type: string}}
        busy: *nodes
        silent: *nodes
    Moved:
      type: object
      required: [namespace, stage]
      properties:
        namespace: {type: string}
        stage: &stage {type: string, description: "serving, closed, arriving or elsewhere."}
        owner: &owner {type: string, description: "The id of the store that decides over the namespace, unless it is serving."}
        ticket: {type: string}
        receipt: {type: string}
    NamespaceState:
      type: object
      description: A limit that is not set is left out. An expired record counts until it is swept.
      required: [namespace, history, keep_history, records, open, in_doubt, bytes, history_bytes]
      properties:
        namespace: {type: string}
        max_bytes: *count
        max_ttl: *duration
        max_open: *count
        rate: *rate
        history: *history
        keep_history: *duration
        stage: *stage
        owner: *owner
        records: &total {type: integer, format: int64}
        open: *total
        in_doubt: *total
        bytes: *total
        history_bytes: *total
    NamespacePage:
      type: object
      required: [namespaces]
      properties:
        namespaces: {type: array, items: {$ref: "#/components/schemas/NamespaceState"}}
        next: {type: string}
    StateHash:
      type: object
      required: [name, index, hash, records]
      properties:
        name: {type: string, description: The node's.}
        index: {type: integer, description: Of the last entry that the hash covers.}
        hash: {type: string, description: Opaque. Comparable among nodes of one release.}
        records: {type: integer, description: "Stored, with those expired but not yet deleted."}
    Member:
      type: object
      required: [name, id, voter]
      properties:
        name: {type: string}
        id: {type: string}
        voter: {type: boolean}
        peer_address: {type: string}
        client_address: {type: string}
        health:
          type: object
          description: What the leader last heard from it; only the leader knows.
          required: [silent, applied_index, lag, behind, no_space, clock_offset_seconds]
          properties:
            silent: {type: boolean}
            applied_index: {type: integer, format: int64}
            lag: {type: integer, format: int64, description: Entries behind the leader.}
            behind: {type: boolean, description: "It answers, and has yet to catch up or is seconds late."}
            no_space: {type: boolean}
            clock_offset_seconds: {type: number, description: From the members' median.}
            problem: {type: string}
    Members:
      type: object
      required: [members]
      properties:
        members: &members {type: array, items: {$ref: "#/components/schemas/Member"}}
    Status:
      type: object
      required: [cluster, name, role, leader, members, term, applied_index, snapshot_index, clock_gap_seconds, version, paused, pending, in_doubt, disk]
      properties:
        cluster: {type: string, description: Empty until the node has joined.}
        name: {type: string}
        role: {type: string, description: "leader, follower, candidate or standalone."}
        leader: {type: string, description: A member's name; empty if none is known.}
        members: *members
        term: {type: integer, format: int64}
        applied_index: {type: integer, format: int64}
        snapshot_index: {type: integer, format: int64}
        now: {type: string, format: date-time, description: The store's time. Measure ages against it.}
        clock_gap_seconds: {type: number, description: How far this node's wall clock is ahead of the store's time.}
        version: {type: integer, description: Of the rules in force. A cluster raises it once every member has the new rules.}
        paused: {type: boolean, description: True from a restore or a recovery until /v1/resume.}
        pending: {type: integer, description: "With in_doubt, it counts up to 100,000 open records."}
        in_doubt: {type: integer}
        oldest_in_doubt: *time
        oldest_expired: *time
        disk:
          type: object
          required: [state_bytes, free_bytes, reserve_bytes, no_space]
          properties:
            state_bytes: {type: integer, format: int64}
            free_bytes: {type: integer, format: int64}
            reserve_bytes: {type: integer, format: int64}
            no_space: {type: boolean}
        certificate_expires: *time
        caller:
          type: object
          description: The access token that asked, if the node takes tokens.
          required: [name, role]
          properties:
            name: {type: string}
            role: {type: string, enum: [read, write, admin]}
            namespaces: {type: array, items: {type: string}, description: It is left out if the token is for all of them.}
        problem: {type: string, description: "What is wrong, if the node knows of anything."}
