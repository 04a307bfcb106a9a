-- Creates the database in the psql variable "database". From version 15 the default strategy also
-- writes the whole template to the WAL.
SELECT format('CREATE DATABASE %I', :'database')
       || CASE WHEN current_setting('server_version_num')::int >= 150000
               THEN ' STRATEGY file_copy' ELSE '' END \gexec
