BEGIN TRANSACTION;
CREATE TABLE tasks (workspace_key text not null, task_id text not null, workspace_path text not null,
    title text not null, provider text, mode text, task_status text, created_at integer not null,
    updated_at integer not null, meta_json text not null, searchable_text text not null default '',
    deleted integer not null default 0, host_id text, primary key (workspace_key, task_id));
INSERT INTO "tasks" VALUES('/srv/shop','sess_cart','/srv/shop','Cart','glm',NULL,NULL,0,1798273626273,'{}','',0,NULL);
INSERT INTO "tasks" VALUES('/srv/shop','sess_ab658f1f-ce77-52d4-b58f-d2ecb810d236','/srv/shop','Blog','glm','build','completed',1790000000000,1798273626226,'{"taskId":"sess_ab658f1f-ce77-52d4-b58f-d2ecb810d236","traceId":"345e6b39-b3de-5c9a-a87b-95ef02489610","workspacePath":"/srv/shop","title":"Blog","mode":"build","provider":"glm","createdAt":1790000000000,"updatedAt":1790000003000,"status":"completed"}','The blog gives a 404.
[image/png: unnamed]
A link is wrong.',0,NULL);
INSERT INTO "tasks" VALUES('/srv/shop','sess_4a59e6c5-228c-53bb-959b-f3cbb537a481','/srv/shop','Blog (continued)','glm','build','completed',1798273625029,1798273625029,'{"taskId":"sess_4a59e6c5-228c-53bb-959b-f3cbb537a481","traceId":"8d486c6f-e92b-5219-8ded-958b10c8d1a3","workspacePath":"/srv/shop","title":"Blog (continued)","mode":"build","provider":"glm","createdAt":1798273625029,"updatedAt":1798273625029,"status":"completed"}','# Handoff briefing
This continues the DSH session "Blog". Check a claim before you rely on it: the number in its pointer is N below.
    /srv/venv/bin/python -X utf8 /srv/zcode-tool/zcode_tool.py recall session-blog --root /srv/stores/dsh/sessions --seq N
    /srv/venv/bin/python -X utf8 /srv/zcode-tool/zcode_tool.py recall session-blog --root /srv/stores/dsh/sessions --search TEXT

## Original request
[seq 4] The blog gives a 404.
> [image/png: unnamed]

## Latest request
[seq 21] Ship the blog.

## Standing constraints (the user''s own words)
none

## Task board
### Done
none
### In progress
- [seq 21] Unfinished turn: Ship the blog.
- [seq 22] `./deploy` (outcome unknown)
### To do
none
### Blocked
none

## Files changed
none

## Errors still open
none

## Last compaction summary
[seq 10] A link was wrong.

## Last exchanges
[seq 4] User: The blog gives a 404.
> [image/png: unnamed]
[seq 5] Assistant: A link is wrong.
[seq 14] User: Fix it.
[seq 15] Assistant: Fixed.

Left out: all tool output and reasoning. `recall` has it all.',0,NULL);
COMMIT;
