BEGIN TRANSACTION;
CREATE TABLE tasks (workspace_key text not null, task_id text not null, workspace_path text not null,
    title text not null, provider text, mode text, task_status text, created_at integer not null,
    updated_at integer not null, meta_json text not null, searchable_text text not null default '',
    deleted integer not null default 0, host_id text, primary key (workspace_key, task_id));
INSERT INTO "tasks" VALUES('/srv/shop','sess_cart','/srv/shop','Cart','glm',NULL,NULL,0,1798273626273,'{}','',0,NULL);
INSERT INTO "tasks" VALUES('/srv/shop','sess_ab658f1f-ce77-52d4-b58f-d2ecb810d236','/srv/shop','Blog','glm','build','completed',1790000000000,1790000003000,'{"taskId":"sess_ab658f1f-ce77-52d4-b58f-d2ecb810d236","traceId":"345e6b39-b3de-5c9a-a87b-95ef02489610","workspacePath":"/srv/shop","title":"Blog","mode":"build","provider":"glm","createdAt":1790000000000,"updatedAt":1790000003000,"status":"completed"}','The blog gives a 404.
[image/png: unnamed]
A link is wrong.',0,NULL);
COMMIT;
