--liquibase formatted sql
--changeset shop:1
CREATE TABLE tags (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT NOT NULL, step INT NOT NULL);
INSERT INTO tags VALUES ('tickets', 7000, 10);
