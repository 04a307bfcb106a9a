<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves the class path of the Kafka Connect worker that the script "run" starts. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>qbridge.bench</groupId>
  <artifactId>kafka-connect-peer</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <!-- This Debezium needs a class that Kafka 4.4 has moved. -->
    <kafka.version>4.3.2</kafka.version>
    <debezium.version>3.6.0.Final</debezium.version>
    <hibernate.version>7.2.19.Final</hibernate.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-postgres</artifactId>
      <version>${debezium.version}</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-jdbc</artifactId>
      <version>${debezium.version}</version>
      <exclusions>
        <exclusion>
          <groupId>org.hibernate</groupId>
          <artifactId>hibernate-agroal</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- A later patch release of the sink's Hibernate. -->
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-core</artifactId>
      <version>${hibernate.version}</version>
    </dependency>
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-agroal</artifactId>
      <version>${hibernate.version}</version>
    </dependency>
    <!-- The version of Kafka's slf4j-api. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
