-- What tubes are searched by: each status, analyzer, ward and flag that has occurred. See `terms.py`.
CREATE TABLE terms (id INTEGER PRIMARY KEY, term TEXT NOT NULL UNIQUE);

-- The ids of a tube's terms, in hexadecimal between spaces. Null for a label with no tube, and for a simulated
-- tube in a real store.
ALTER TABLE specimens ADD COLUMN terms TEXT;
-- It grows at one end only, and a search reads nothing else until it has its page.
CREATE INDEX specimens_by_time ON specimens (at, terms) WHERE terms IS NOT NULL;
