BEGIN TRANSACTION;
CREATE TABLE calls (
    key TEXT NOT NULL,
    case_id TEXT NOT NULL,
    "cast" TEXT NOT NULL,
    role TEXT NOT NULL,
    model TEXT NOT NULL,
    error TEXT,
    tokens_in INTEGER,
    tokens_out INTEGER,
    cost REAL,
    seconds REAL,
    at REAL NOT NULL,
    odds TEXT,
    text TEXT NOT NULL
);
INSERT INTO "calls" VALUES('4ca5fe6ba0439dcc3b67a66e','q0','teacher','solver','gpt-4o-mini',NULL,300,40,6.9e-05,5.24952759997177054174e-02,1.7990652845866587162e+09,NULL,'{"reasoning": "I count 5 on from 0.", "answer": "5"}');
INSERT INTO "calls" VALUES('7df7e08f367690284469db84','q0','teacher','reviewer','gpt-4o-mini',NULL,300,40,6.9e-05,0.00146871199922316,1.7990652845906283855e+09,NULL,'{"critique": "The sum is 5.", "kind": "none", "verdict": "accept"}');
INSERT INTO "calls" VALUES('f84321979eb6e9c454aafc35','q0','teacher','arbiter','gpt-4o-mini',NULL,300,40,6.9e-05,1.44086000000243075191e-03,1.79906528459563541414e+09,NULL,'{"reasoning": "Adding 5 to 0 gives 5.", "decision": "keep", "answer": "5", "guidance": ""}');
INSERT INTO "calls" VALUES('fcc9e6b4d98dbd4b102e7b84','q1','teacher','solver','gpt-4o-mini',NULL,300,40,6.9e-05,1.22888399982912233099e-03,1.79906528459853219982e+09,NULL,'{"reasoning": "I count 5 on from 1.", "answer": "7"}');
INSERT INTO "calls" VALUES('1f1500c1c3eca4f2cc0028e7','q1','teacher','reviewer','gpt-4o-mini',NULL,300,40,6.9e-05,9.91109000096912495791e-04,1.79906528459987592695e+09,NULL,'{"critique": "The sum is 6.", "kind": "fact", "verdict": "reject"}');
INSERT INTO "calls" VALUES('ed793dafa2899316a88640aa','q1','teacher','arbiter','gpt-4o-mini',NULL,300,40,6.9e-05,8.9183099953515920788e-04,1.79906528460113525388e+09,NULL,'{"reasoning": "Adding 5 to 1 gives 6.", "decision": "fix", "answer": "6", "guidance": ""}');
INSERT INTO "calls" VALUES('9077a5f4291fdeb18bf8394f','q2','teacher','solver','gpt-4o-mini',NULL,300,40,6.9e-05,9.12040999537566676735e-04,1.79906528460254549984e+09,NULL,'{"reasoning": "I count 5 on from 2.", "answer": "7"}');
INSERT INTO "calls" VALUES('26e73366d9e769fed04afd79','q2','teacher','reviewer','gpt-4o-mini',NULL,300,40,6.9e-05,1.04255600035685347393e-03,1.79906528460390353202e+09,NULL,'{"critique": "The sum is 7.", "kind": "none", "verdict": "accept"}');
INSERT INTO "calls" VALUES('1c459815b2ca829196b080a7','q2','teacher','arbiter','gpt-4o-mini',NULL,300,40,6.9e-05,8.63919000039459206163e-04,1.79906528460508394239e+09,NULL,'{"reasoning": "Adding 5 to 2 gives 7.", "decision": "keep", "answer": "7", "guidance": ""}');
CREATE TABLE cases (
    id TEXT PRIMARY KEY,
    split TEXT NOT NULL,
    "group" TEXT,
    fingerprint TEXT NOT NULL,
    likeness TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "cases" VALUES('q0','train',NULL,'7769fea7a86a5f7ede911b31','25224eeb140e3030d0d7a04e','{"id":"q0","question":"What is 0 + 5?","choices":["5","6","none"],"answer":"5","context":"","split":"train","group":null,"topic":null,"required":[]}');
INSERT INTO "cases" VALUES('q1','train',NULL,'df4f719acbee80f0b6fa111a','3ae0e5d925fff1abc5033cf5','{"id":"q1","question":"What is 1 + 5?","choices":["6","7","none"],"answer":"6","context":"","split":"train","group":null,"topic":null,"required":[]}');
INSERT INTO "cases" VALUES('q2','train',NULL,'6233490c34b4d1232bd94421','cb457f501d8000257a025f0c','{"id":"q2","question":"What is 2 + 5?","choices":["7","8","none"],"answer":"7","context":"","split":"train","group":null,"topic":null,"required":[]}');
CREATE TABLE current (
    "cast" TEXT NOT NULL,
    case_id TEXT NOT NULL,
    source TEXT NOT NULL,
    transcript_id TEXT NOT NULL,
    status TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    recipe TEXT NOT NULL,
    UNIQUE ("cast", case_id, source)
);
INSERT INTO "current" VALUES('teacher','q0','generate','044c07d415eeb060a01bede1','complete','7769fea7a86a5f7ede911b31','4ff29c667acdba8141b3f271');
INSERT INTO "current" VALUES('teacher','q1','generate','23e6183534d446012642d23a','complete','df4f719acbee80f0b6fa111a','4ff29c667acdba8141b3f271');
INSERT INTO "current" VALUES('teacher','q2','generate','f8a09368656e7c73a1084b78','complete','6233490c34b4d1232bd94421','4ff29c667acdba8141b3f271');
CREATE TABLE decisions (
    turn_id TEXT NOT NULL,
    case_id TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "decisions" VALUES('5c7ad404576933f83ac77108','q0','{"turn_id":"5c7ad404576933f83ac77108","case_id":"q0","action":"approve","reply":null,"reason":"","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('d0bd17fff5abd1fec7febbd4','q0','{"turn_id":"d0bd17fff5abd1fec7febbd4","case_id":"q0","action":"approve","reply":null,"reason":"","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('90199dd51f22dcd2800f3ba3','q0','{"turn_id":"90199dd51f22dcd2800f3ba3","case_id":"q0","action":"approve","reply":null,"reason":"","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('621747bca49dcf02ecab20ec','q1','{"turn_id":"621747bca49dcf02ecab20ec","case_id":"q1","action":"edit","reply":{"reasoning":"一加五得六。","decision":"fix","answer":"6"},"reason":"","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('ba10219f6b9c788668eff481','q2','{"turn_id":"ba10219f6b9c788668eff481","case_id":"q2","action":"reject","reply":null,"reason":"unclear","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('b45fdd35af3ab9daaa5c31f5','q2','{"turn_id":"b45fdd35af3ab9daaa5c31f5","case_id":"q2","action":"reject","reply":null,"reason":"unclear","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
INSERT INTO "decisions" VALUES('e12791acb980246a145cabf7','q2','{"turn_id":"e12791acb980246a145cabf7","case_id":"q2","action":"reject","reply":null,"reason":"unclear","second":false,"curator":"curator","undone_by":"","at":"2027-01-04T12:21:24+00:00"}');
CREATE TABLE forgotten (id_hash TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE notes (
    kind TEXT NOT NULL,
    case_id TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "notes" VALUES('ruling','q2','{"kind":"ruling","case_id":"q2","fingerprint":"6233490c34b4d1232bd94421","value":{"reasoning":"Two and five.","answer":"7"},"curator":"curator","at":"2027-01-04T12:21:24+00:00"}');
CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE transcripts (
    id TEXT NOT NULL UNIQUE,
    case_id TEXT NOT NULL,
    status TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "transcripts" VALUES('044c07d415eeb060a01bede1','q0','complete','{"answer":"5","reasoning":"Adding 5 to 0 gives 5.","case_id":"q0","cast":"teacher","protocol":"peer-review","case":{"id":"q0","question":"What is 0 + 5?","choices":["5","6","none"]},"turns":[{"id":"5c7ad404576933f83ac77108","role":"solver","model":"gpt-4o-mini","inputs":{},"reply":{"reasoning":"I count 5 on from 0.","answer":"5"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.052495275999717705}},{"id":"d0bd17fff5abd1fec7febbd4","role":"reviewer","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 0.","answer":"5"}},"reply":{"critique":"The sum is 5.","kind":"none","verdict":"accept"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.00146871199922316}},{"id":"90199dd51f22dcd2800f3ba3","role":"arbiter","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 0.","answer":"5"},"reviews":[{"critique":"The sum is 5.","kind":"none","verdict":"accept"}]},"reply":{"reasoning":"Adding 5 to 0 gives 5.","decision":"keep","answer":"5"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0014408600000024308}}]}');
INSERT INTO "transcripts" VALUES('23e6183534d446012642d23a','q1','complete','{"answer":"6","reasoning":"Adding 5 to 1 gives 6.","case_id":"q1","cast":"teacher","protocol":"peer-review","case":{"id":"q1","question":"What is 1 + 5?","choices":["6","7","none"]},"turns":[{"id":"a6d6f54f5033cfb967cdef10","role":"solver","model":"gpt-4o-mini","inputs":{},"reply":{"reasoning":"I count 5 on from 1.","answer":"7"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0012288839998291223}},{"id":"f32aa9c664feb3aa47bb9cb8","role":"reviewer","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 1.","answer":"7"}},"reply":{"critique":"The sum is 6.","kind":"fact","verdict":"reject"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0009911090000969125}},{"id":"621747bca49dcf02ecab20ec","role":"arbiter","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 1.","answer":"7"},"reviews":[{"critique":"The sum is 6.","kind":"fact","verdict":"reject"}]},"reply":{"reasoning":"Adding 5 to 1 gives 6.","decision":"fix","answer":"6"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0008918309995351592}}]}');
INSERT INTO "transcripts" VALUES('f8a09368656e7c73a1084b78','q2','complete','{"answer":"7","reasoning":"Adding 5 to 2 gives 7.","case_id":"q2","cast":"teacher","protocol":"peer-review","case":{"id":"q2","question":"What is 2 + 5?","choices":["7","8","none"]},"turns":[{"id":"ba10219f6b9c788668eff481","role":"solver","model":"gpt-4o-mini","inputs":{},"reply":{"reasoning":"I count 5 on from 2.","answer":"7"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0009120409995375667}},{"id":"b45fdd35af3ab9daaa5c31f5","role":"reviewer","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 2.","answer":"7"}},"reply":{"critique":"The sum is 7.","kind":"none","verdict":"accept"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0010425560003568535}},{"id":"e12791acb980246a145cabf7","role":"arbiter","model":"gpt-4o-mini","inputs":{"solution":{"reasoning":"I count 5 on from 2.","answer":"7"},"reviews":[{"critique":"The sum is 7.","kind":"none","verdict":"accept"}]},"reply":{"reasoning":"Adding 5 to 2 gives 7.","decision":"keep","answer":"7"},"usage":{"tokens_in":300,"tokens_out":40,"cost":0.000069,"seconds":0.0008639190000394592}}]}');
CREATE INDEX calls_by_key ON calls (key) WHERE error IS NULL;
CREATE INDEX decisions_by_case ON decisions (case_id);
CREATE INDEX notes_by_case ON notes (kind, case_id);
COMMIT;
PRAGMA user_version=1;
