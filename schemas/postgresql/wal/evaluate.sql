-- See connectors/wal/evaluation.h.
SELECT ({condition}){results}
FROM (SELECT *{expressions}
      FROM (SELECT number AS "qbridge row"{inputs}
            FROM ROWS FROM ({arrays}) WITH ORDINALITY AS cells ({names}number)) input) qbridge
ORDER BY "qbridge row"
