package shop;

import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import dev.nivis.NivisId;
import org.apache.ibatis.annotations.Mapper;
import org.apache.ibatis.annotations.Select;

/**
 * Its number counts from 1 each day, across all instances. Each number needs the store, so an
 * invoice is made apart from its order: an outage then delays invoices, and loses no sale.
 */
@TableName("invoices")
public class Invoice {
  public Long id;

  @NivisId("invoices")
  public String invoiceNumber;

  public Long orderId;

  @Mapper
  public interface Table extends BaseMapper<Invoice> {
    @Select("SELECT * FROM invoices WHERE order_id = #{orderId}")
    Invoice of(long orderId);
  }
}
